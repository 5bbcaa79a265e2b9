"""Rows as Gaussian noise about a few hidden factors: factor analysis, and the factorisation of ratings."""
