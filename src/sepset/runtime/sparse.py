"""Sparse matrices, where dense arrays may stand in their place."""

from typing import Any

from scipy import sparse


def is_sparse(matrix: Any) -> bool:
    """SciPy's own test narrows the type to one that has no attributes."""
    return sparse.issparse(matrix)


def dense(matrix: Any) -> Any:
    return matrix.toarray() if is_sparse(matrix) else matrix


def picked_rows(matrix: Any, rows: Any) -> Any:
    """`take` is the quickest, but would first copy an array that does not lie in rows or, as a frame's does, in
    columns."""
    if is_sparse(matrix) or not matrix.flags.forc:
        return matrix[rows]
    return (
        matrix.take(rows, axis=0, mode="clip") if matrix.flags.c_contiguous else matrix.T.take(rows, 1, mode="clip").T
    )


def row_view(matrix: Any, span: slice) -> Any:
    """Some rows of an array, or of compressed rows, where SciPy would copy them."""
    if not is_sparse(matrix):
        return matrix[span]
    view, starts = (
        sparse.csr_array((span.stop - span.start, matrix.shape[1])),
        matrix.indptr[span.start : span.stop + 1],
    )
    entries = slice(starts[0], starts[-1])
    view.indptr, view.indices, view.data = starts - starts[0], matrix.indices[entries], matrix.data[entries]
    return view
