"""Excel and OpenDocument spreadsheets. Their cells become text, so that they mean what the same CSV file would."""

import os
import zipfile
from collections.abc import Iterator

import pandas as pd
import python_calamine

from sepset.data.numerals import doubt_about
from sepset.data.tables.header import SEARCHED_LINES, Options, decimal_mark, find_header, no_header, notes_on
from sepset.data.tables.rows import TextRows, framed
from sepset.runtime.errors import DataError, TooLarge, byte_size, listing
from sepset.runtime.files import MAX_BYTES, FilePath, extension


def read_pieces(path: FilePath, options: Options, notices: list[str]) -> Iterator[pd.DataFrame]:
    rows, first_row = _read_sheet(path, options.sheet, notices)
    head = enumerate(rows[: max(2 * SEARCHED_LINES, options.header or 0)], first_row)
    records = [(line, cells) for line, cells in head if any(map(str.strip, cells))]
    if (header := find_header(records, options)) is None:
        raise no_header(options)
    notices += notes_on(header, records)
    start = header.line + (not header.absent)
    body = TextRows.of(rows[start - first_row :], range(start, first_row + len(rows)), len(header.names))
    return framed([body], header, decimal_mark(records, options), "row", notices)


def _read_sheet(path: FilePath, wanted: str | int | None, notices: list[str]) -> tuple[list[list[str]], int]:
    """The rows, and the number of the first. By default, of the first visible sheet that has any."""
    os.stat(path)  # the library's own error would not say that the file is missing
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise TooLarge(f"it unpacks to more than {byte_size(MAX_BYTES)}, the limit for a spreadsheet")
        with python_calamine.CalamineWorkbook.from_path(os.fspath(path)) as book:
            names = _candidates(book, wanted)
            for place, name in enumerate(names):
                sheet = book.get_sheet_by_name(name, load_merged_cells=extension(path) != ".ods")
                if sheet.start is not None:
                    if others := names[place + 1 :]:
                        notices.append(f"read the sheet {name!r}, and not {listing(others)} (sheet)")
                    return _rows_of(sheet, *sheet.start), sheet.start[0] + 1
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"this is no spreadsheet that can be read: {error}") from None
    return [], 1


def _candidates(book: python_calamine.CalamineWorkbook, wanted: str | int | None) -> list[str]:
    names = book.sheet_names
    if wanted is None:
        visible = python_calamine.SheetVisibleEnum.Visible
        return [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    if wanted in names:
        return [str(wanted)]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return [names[int(wanted) - 1]]
    raise DataError(f"there is no sheet {wanted!r}. The sheets are {listing(names)}.")


def _rows_of(sheet: python_calamine.CalamineSheet, top: int, left: int) -> list[list[str]]:
    """A cell that is merged over several rows belongs to each of them."""
    rows = [list(map(_text, row)) for row in sheet.to_python()]
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _text(cell: object) -> str:
    """A number gets a fourth decimal where three could be taken for thousands."""
    text = repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    return f"{text}0" if isinstance(cell, float) and doubt_about(text) else text
