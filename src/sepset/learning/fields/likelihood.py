"""The negative log-likelihood of labels under a chain CRF, and its gradient."""

import numpy as np
from scipy import sparse

from sepset.data.features import Entries, Tokens
from sepset.inference.chain.answers import expected
from sepset.inference.chain.blocks import Chains
from sepset.inference.chain.seams import ImpossibleStep, Problem
from sepset.inference.chain.transitions import Moves, Transitions
from sepset.learning.fields.weights import Design, Pairs
from sepset.runtime.arrays import MISSING, Floats, Ints, starts_of
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.simd import WIDTH

_SPARSE_SHARE = 0.3  # of an array's cells; with fewer that are not zero, a list of them is quicker
_AMBIGUOUS_SHARE = 1 / 16  # of the labels


def chains_of(tokens: Tokens, moves: Moves) -> Chains:
    size = len(tokens.rows.values) if isinstance(tokens.rows, Entries) else tokens.rows.size
    return Chains(tokens.starts, moves.count, len(moves.sources) + moves.count * size // (tokens.starts[-1] + 1))


class Likelihood:
    """A point has the weights of the pairs, of first and last labels, and of the moves.

    Labels that are MISSING are summed out.
    """

    def __init__(self, tokens: Tokens, labels: Ints, moves: Moves, log_start: Floats, all_pairs: bool | None) -> None:
        self._tokens, self._labels, self._moves, self._log_start = tokens, labels, moves, log_start
        self._chains, count = chains_of(tokens, moves), moves.count
        require_memory(24 * len(labels) * count, f"training on {len(labels):,} tokens with {count:,} labels")
        self.pairs = _pairs_of(tokens, labels, count, all_pairs)
        if not isinstance(tokens.rows, Entries) and np.count_nonzero(tokens.rows) < _SPARSE_SHARE * tokens.rows.size:
            tokens = tokens._replace(rows=Entries.of(sparse.csr_array(tokens.rows)))
        self._design, self._lasts = Design(tokens, self.pairs), np.unique(tokens.starts)[1:] - 1
        self._shares, self._partly = np.empty((len(labels), count)), labels.min() == MISSING
        self._observed = self._expected(np.zeros(self.pairs.size + 2 * count + len(moves.sources)), clamped=True)[1]
        blurred, rest = 0.9 * self._shares + 0.1 / count, self._observed[self.pairs.size :]
        counts, roots = (np.append(self._design.mapped(each).totals(blurred), rest) for each in (_present, _root))
        self._curvature = (roots / np.maximum(counts, 1e-300)) ** 16 * np.sqrt(counts / 10)
        self._curvature[self.pairs.size :] += 0.1  # of moves that were never seen

    def scales(self, l2: float, all_moves: bool) -> Floats:
        """A guess at the inverse Hessian's diagonal. It is zero for the weights that must stay zero.

        Curvature grows with the square of a feature's unit, but more slowly than its count: the common features
        are soon predicted well, and overlap.
        """
        weights, ends, moves = self.split(free := np.zeros(len(self._observed)))
        weights[self.pairs.places], ends[:], moves[:] = 1.0, all_moves, (self.split(self._observed)[2] > 0) | all_moves
        return free / np.where((bend := 2 * l2 + self._curvature) > 1e-200, bend, 1.0)

    def split(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        first, second = self.pairs.size, self.pairs.size + 2 * self._moves.count
        return point[:first], point[first:second].reshape(2, -1), point[second:]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        log_total, gradient = self._expected(point, clamped=False)
        given, observed = self._expected(point, True) if self._partly else (point @ self._observed, self._observed)
        gradient -= observed
        return log_total - float(given), gradient

    def _expected(self, point: Floats, clamped: bool) -> tuple[float, Floats]:
        """The log total and its gradient, over all labels or over those that agree with the known ones."""
        (weights, ends, logs), shares = self.split(point), self._shares
        evidence = self._design.evidence(weights, ends[1], self._labels if clamped else None)
        problem = Problem(self._chains, Transitions(self._moves, self._log_start + ends[0], logs), evidence)
        try:
            found = expected(problem, lambda block, posteriors: block.read(posteriors, shares[block.own]))
        except ImpossibleStep as error:
            raise DataError(f"{self._tokens.place(error.row)}: the labels up to here need a forbidden move") from None
        parts = self._design.totals(shares), found.starts, shares[self._lasts].sum(axis=0), found.moves
        return found.log_total, np.concatenate(parts)


def _root(values: Floats) -> Floats:
    """The mean of eighth roots finds a feature's usual size, whatever its outliers."""
    return np.sqrt(np.sqrt(np.sqrt(abs(values))))


def _present(values: Floats) -> Floats:
    return (values != 0).astype(np.float64)


def _pairs_of(tokens: Tokens, labels: Ints, count: int, all_pairs: bool | None) -> Pairs:
    """Each attribute with the labels of its tokens; and with every label, always, never, or by default if ambiguous."""
    rows, known = tokens.rows, np.flatnonzero(labels != MISSING)
    if all_pairs or not isinstance(rows, Entries):
        seen, least = sparse.csr_array((tokens.width, count), dtype=np.bool_), 0.0
    else:
        by_label = sparse.csr_array((np.ones(len(known), np.bool_), (labels[known], known)), (count, len(labels)))
        entries = np.ones(len(rows.values), np.bool_), rows.columns, rows.starts
        seen = (by_label @ sparse.csr_array(entries, (len(labels), tokens.width))).T.tocsr()
        least = max(2, count * _AMBIGUOUS_SHARE) if all_pairs is None else count
    filled = np.diff(seen.indptr) >= least
    size = seen.nnz + int(filled.sum()) * (count + WIDTH)
    require_memory(200 * size, f"training about {size:,} weights")
    every = np.tile(np.arange(count), np.count_nonzero(filled))
    return Pairs(seen + sparse.csr_array((every >= 0, every, starts_of(count * filled)), seen.shape), not least)
