"""Generalised linear models: the design matrix, the responses, and Newton's method."""
