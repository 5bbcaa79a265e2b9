"""Exact inference with continuous variables. Once its switches' states are fixed, such a network is one Gaussian.

`flat` splits a network in two, and `condition` solves the continuous part for given switches. `case` and
`questions` serve one case, and `rows` many; both leave the discrete part to the `exact` engine.
"""
