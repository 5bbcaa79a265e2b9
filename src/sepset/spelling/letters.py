"""Words as kernels read them: UTF-16 code units, each word between a start and an end mark."""

from collections.abc import Sequence
from typing import Any

import numpy as np

START, END = "\2", "\3"
LONGEST_WORD = 48
LONGEST_PIECE = 4  # units of 16 bits, the first in the lowest, fill one number


def units_of(text: str) -> Any:
    return np.frombuffer(text.encode("utf-16-le", "surrogatepass"), np.uint16)


def marked(words: Sequence[str]) -> Any:
    return units_of(START + (END + START).join(words) + END)


def packed(pieces: Sequence[str]) -> Any:
    return units_of("".join(piece.ljust(LONGEST_PIECE, "\0") for piece in pieces)).copy().view("<u8")
