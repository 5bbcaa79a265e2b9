"""Sparse matrices, where dense arrays may stand in their place."""

from typing import Any

from scipy import sparse


def is_sparse(matrix: Any) -> bool:
    """SciPy's own test narrows the type to one that has no attributes."""
    return sparse.issparse(matrix)


def dense(matrix: Any) -> Any:
    return matrix.toarray() if is_sparse(matrix) else matrix
