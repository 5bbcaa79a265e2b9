"""Fitting by sums of statistics: chunks of rows, EM, and the models that are mixtures."""
