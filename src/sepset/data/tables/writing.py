"""Frames as delimited text."""

import re
from typing import TextIO

import numpy as np
import pandas as pd

from sepset.model.labels import as_number
from sepset.runtime.files import FilePath, extension
from sepset.runtime.progress import Progress

_FORMULA = r"'*[=+\-@\t\r][\s\S]"  # a spreadsheet would run this, but not after an apostrophe
GUARD = f"^'({_FORMULA})"
_CHUNK_CELLS = 200_000


def unguarded(cell: str) -> str:
    return re.sub(GUARD, r"\1", cell) if cell.startswith("'") else cell


def write_table(frame: pd.DataFrame, file: TextIO, path: FilePath = "", header: bool = True) -> None:
    """CSV, or TSV where `path` ends so. Text that a spreadsheet would take for a formula gets an apostrophe."""
    separator = "\t" if extension(path) in (".tsv", ".tab") else ","

    def cell(value: object) -> str:
        text = "" if value is None else str(value)
        if re.match(_FORMULA, text) and as_number(text) is None:
            text = f"'{text}"
        # A lone empty cell is quoted too, or its row would be a blank line.
        if re.search(f'[{separator}"\n\r]', text) or (not text and frame.shape[1] == 1):
            return '"' + text.replace('"', '""') + '"'
        return text

    if header:
        file.write(separator.join(map(cell, frame.columns)) + "\n")
    size = max(_CHUNK_CELLS // frame.shape[1], 1000)
    with Progress("Writing", len(frame)) as progress:
        for start in range(0, len(frame), size):
            columns = []
            for _, column in frame.iloc[start : start + size].items():
                positions, values = column.array.factorize()
                texts = map(repr if column.dtype.kind == "f" else cell, np.asarray(values).tolist())
                columns.append(np.array([*texts, cell(None)], object)[positions].tolist())
            file.write("\n".join(map(separator.join, zip(*columns, strict=True))) + "\n")
            progress.advance(size)
