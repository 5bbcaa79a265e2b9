"""Words of a fixed length through a simple noise, with p(x) as one table or as a chain. See docs/tutorial-typos.md."""

import collections
import string
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sepset.model.networks import BayesianNetwork
from sepset.model.nodes import Table
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError
from sepset.runtime.memory import require_memory
from sepset.runtime.random import Seed, generator_for

PAD = "*"


class FixedWords:
    """Words of up to `length` letters, padded with '*'. With the chance `noise`, a place gets any symbol."""

    def __init__(self, length: int = 4, alphabet: str = string.ascii_lowercase, noise: float = 0.25) -> None:
        if not (isinstance(length, int | np.integer) and 1 <= length <= 1000 and 0 <= noise <= 1):
            raise DataError(f"length must be from 1 to 1,000, and noise from 0 to 1, not {length!r} and {noise!r}")
        self.length, self.symbols = length, [*alphabet, PAD]
        self.clean, self.typed = ([Variable(f"{role}{at + 1}", self.symbols) for at in range(length)] for role in "xy")
        self.channel = (1 - noise) * np.eye(len(self.symbols)) + noise / len(self.symbols)  # p(y | x)

    def fits(self, word: str) -> bool:
        return 0 < len(word) <= self.length and set(word) <= set(self.symbols[:-1])

    def table(self, words: Iterable[str] | Mapping[str, float], smoothing: float = 0.1) -> Floats:
        """p(x), with an axis for each place. `smoothing` words are spread over all cells."""
        cells = len(self.symbols) ** self.length
        require_memory(24 * cells, f"a table of all words of {self.length} letters")
        codes, counts = self._counted(words)
        table = np.full((len(self.symbols),) * self.length, smoothing / cells)
        np.add.at(table, tuple(codes.T), counts)
        return table / table.sum()

    def search(self, table: Floats, typed: str, k: int = 1) -> list[tuple[str, float]]:
        """The `k` likeliest words and their probabilities, by trying every one."""
        joint = table.copy()
        for at, letter in enumerate(self._codes(typed)):
            joint *= self.channel[:, letter].reshape(-1, *[1] * (self.length - 1 - at))
        if not (total := joint.sum()):
            raise DataError(f"no word can be typed as {typed!r}")
        cells, k = joint.ravel(), min(k, joint.size)
        best = sorted(np.argpartition(cells, -k)[-k:] if k > 1 else [cells.argmax()], key=lambda cell: -cells[cell])
        return [(self._word(np.unravel_index(cell, joint.shape)), float(cells[cell] / total)) for cell in best]

    def chain(self, words: Iterable[str] | Mapping[str, float], smoothing: float = 0.1) -> BayesianNetwork:
        """The network x1 → x2 → ..., with xi → yi. `smoothing` words are spread over each row of each table."""
        (codes, counts), size = self._counted(words), len(self.symbols)
        nodes = [Table(y, self.channel, [x]) for x, y in zip(self.clean, self.typed, strict=True)]
        for at, letter in enumerate(self.clean):
            parents = self.clean[max(at - 1, 0) : at]
            table = np.full((size,) * (len(parents) + 1), smoothing / size or 1e-300)
            np.add.at(table, tuple(codes.T[at - len(parents) : at + 1]), counts)
            nodes.insert(at, Table(letter, table / table.sum(axis=-1, keepdims=True), parents))
        return BayesianNetwork(nodes)

    def evidence(self, typed: str) -> dict[Any, str]:
        return {y.name: self.symbols[code] for y, code in zip(self.typed, self._codes(typed), strict=True)}

    def word(self, assignment: Mapping[Any, Any]) -> str:
        return "".join(assignment[x.name] for x in self.clean).rstrip(PAD)

    def mistyped(self, word: str, seed: Seed = None) -> str:
        generator = generator_for(seed)
        return self._word(generator.choice(len(self.symbols), p=self.channel[code]) for code in self._codes(word))

    def _codes(self, word: str) -> list[int]:
        if len(word) > self.length or not set(word) <= set(self.symbols):
            raise DataError(f"{word!r:.60} is not up to {self.length} of the letters {''.join(self.symbols)}")
        return list(map(self.symbols.index, word.ljust(self.length, PAD)))

    def _word(self, codes: Iterable[Any]) -> str:
        return "".join(self.symbols[code] for code in codes).rstrip(PAD)

    def _counted(self, words: Iterable[str] | Mapping[str, float]) -> tuple[Ints, Floats]:
        """Words that do not fit are left out."""
        counts = {word: count for word, count in collections.Counter(words).items() if self.fits(word)}
        if not counts:
            raise DataError(f"no word is up to {self.length} of the letters {''.join(self.symbols[:-1])}")
        return np.array(list(map(self._codes, counts))), np.array(list(counts.values()), np.float64)
