"""Correcting typos: the word x that maximises p(x) p(y | x) for a typed word y."""
