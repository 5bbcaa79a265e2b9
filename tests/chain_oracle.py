"""Chains by brute force: every path, or one row at a time in logarithms."""

import itertools

import numpy as np
from scipy.special import logsumexp


def logs(weights):
    with np.errstate(divide="ignore"):
        return np.log(weights)


def path_weight(start, table, scores, path):
    path = np.asarray(path, int)
    return start[path[:1]].sum() + table[path[:-1], path[1:]].sum() + scores[np.arange(len(path)), path].sum()


def every_path(start, table, scores):
    """The log weight of each."""
    paths = itertools.product(range(len(start)), repeat=len(scores))
    return {path: path_weight(start, table, scores, path) for path in paths}


def row_by_row(start, table, scores):
    """Each row's gain, filtered and smoothed distribution; the expected moves; and the best path's weight."""
    gains, filtered, predicted, best = [], [], [start], start
    for row in scores:
        gains.append(logsumexp(predicted[-1] + row))
        filtered.append(predicted[-1] + row - gains[-1])
        predicted.append(np.logaddexp.reduce(filtered[-1][:, None] + table))
        top, best = (best + row).max(), ((best + row)[:, None] + table).max(axis=0)
    smoothed, moves, later = [], np.zeros_like(table), np.zeros(len(start))
    for row in reversed(range(len(scores))):
        smoothed.append(np.exp(filtered[row] + later))
        onward = table + scores[row] + later - gains[row]
        moves += np.exp(filtered[row - 1][:, None] + onward) if row else 0
        later = np.logaddexp.reduce(onward, axis=1)
    return np.array(gains), np.exp(filtered), np.array(smoothed[::-1]), moves, top
