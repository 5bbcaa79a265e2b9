"""Linear Gaussian state-space models: the Kalman filter and its smoother."""
