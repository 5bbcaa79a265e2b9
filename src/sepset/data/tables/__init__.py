"""Table files: delimited text, spreadsheets and Parquet, all read as pandas frames, piece by piece."""

import os
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sepset.data.tables.header import Options
from sepset.model.labels import LabelIndex
from sepset.runtime.errors import DataError, warn
from sepset.runtime.files import FilePath, extension, naming

SHEET_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_ENDINGS = (".parquet", ".pq")


class TableFile:
    """A table in a file, for any function that takes a frame. What is not given here is found from the file.

    `header` is the line of the columns' names, from 1, or 0 if there is none. `sheet` is a name, or a number from 1.
    """

    def __init__(
        self,
        path: FilePath,
        *,
        separator: str | None = None,
        header: int | None = None,
        sheet: str | int | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        if separator is not None and not (
            isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n'
        ):
            raise DataError(f"separator must be one character, not {separator!r}")
        if header is not None and (type(header) is not int or header < 0):
            raise DataError(f"header must be a line's number from 1, or 0 for none, not {header!r}")
        if decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {decimal!r}")
        try:
            b"a".decode(encoding or "ascii", "ignore")
        except (LookupError, TypeError):
            raise DataError(f"there is no encoding {encoding!r}") from None
        self.path = path
        self._options = Options(separator, header, sheet, decimal, encoding)
        self._told = False

    def read(self) -> pd.DataFrame:
        """All of it, indexed by line. The cells of a text file or a spreadsheet are text."""
        frames = list(self.frames())
        return frames[0] if len(frames) == 1 else pd.concat(frames)

    def frames(self, names: LabelIndex | None = None) -> Iterator[pd.DataFrame]:
        """At least one piece. A header that holds some of `names` is preferred to any other line.

        After its first pass, a warning tells of each kind of line that is neither the header nor plain data.
        """
        ending, notices = extension(self.path), list[str]()
        if ending in PARQUET_ENDINGS:
            from sepset.data.tables.parquet import read_pieces
        elif ending in SHEET_ENDINGS:
            from sepset.data.tables.sheets import read_pieces
        else:
            from sepset.data.tables.delimited import read_pieces
        with naming(self.path):
            yield from read_pieces(self.path, self._options._replace(names=names), notices)
        for notice in () if self._told else notices:
            warn(f"{self.path}: {notice}")
        self._told = True

    def __repr__(self) -> str:
        return f"TableFile({os.fspath(self.path)!r})"


def as_file(table: Any) -> TableFile | None:
    """None if the table is a frame."""
    return TableFile(table) if isinstance(table, str | os.PathLike) else table if isinstance(table, TableFile) else None
