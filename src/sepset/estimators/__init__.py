"""Models in scikit-learn's conventions."""
