"""Whether a word that the lexicon lacks is right: a logistic model, of how it is spelt and of what it could be."""

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.spelling.finder import Found
from sepset.spelling.lexicon import Lexicon


def signs_of(lexicon: Lexicon, words: list[str], found: Found) -> Floats:
    """A row of features for each word. Saved correctors hold a weight for each, so they may not change."""
    (rows, best), some, known = found.best(), found.counts > 0, lexicon.numbers
    odds = np.where(some, found.scores[rows, best] - found.scores[rows, found.counts], -5.0).clip(-5, 12)
    costs = np.where(some, found.costs[rows, best], 25.0)
    rarities = np.where(some, lexicon.spelt.rarities[found.words[rows, best]], 12.0)
    logs, lengths = lexicon.letter_logs(words), np.array(list(map(len, words)))
    stems = [any(word[:cut] in known for cut in range(max(len(word) - 4, 4), len(word))) for word in words]
    tails = [any(word[cut:] in known for cut in range(2, min(len(word) - 4, 6))) for word in words]
    halves = [any(w[:cut] in known and w[cut:] in known for cut in range(4, len(w) - 3)) for w in words]
    columns = [odds, costs, 3 * np.log(costs), rarities, logs, 5 * logs / (lengths + 1), lengths]
    return np.column_stack(
        [np.full(len(words), 10.0), *columns, *(3.0 * np.array(own) for own in (stems, tails, halves))]
    )
