"""Parquet files, whose columns keep their types."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from sepset.data.kinds import DECIMAL
from sepset.data.tables.header import Options
from sepset.runtime.errors import DataError
from sepset.runtime.files import FilePath
from sepset.runtime.progress import Progress

_PIECE_CELLS = 2**21
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def read_pieces(path: FilePath, options: Options, notices: list[str]) -> Iterator[pd.DataFrame]:
    def frame_of(batch: Any) -> pd.DataFrame:
        kept = [place for place, name in enumerate(batch.schema.names) if not _PANDAS_INDEX.fullmatch(name)]
        frame: pd.DataFrame = batch.select(kept).to_pandas(ignore_metadata=True, types_mapper=_pandas_type)
        frame.index = pd.RangeIndex(start, start + len(frame))
        frame.attrs = {DECIMAL: [options.decimal, True]} if options.decimal else {}
        return frame

    start = 1
    try:
        with open(path, "rb") as raw, pyarrow.parquet.ParquetFile(raw, pre_buffer=False, buffer_size=2**16) as file:
            with Progress("Reading", file.metadata.num_rows) as progress:
                for batch in file.iter_batches(_PIECE_CELLS // (len(file.schema_arrow) + 1) + 1):
                    yield frame_of(batch)
                    start += len(batch)
                    progress.advance(len(batch))
            if start == 1:
                yield frame_of(file.schema_arrow.empty_table())
    except pa.ArrowException as error:
        raise DataError(f"this is no Parquet file that can be read: {error}") from None


def _pandas_type(kind: Any) -> pd.ArrowDtype | None:
    """A dictionary becomes a categorical column. Arrow's other types keep whole numbers whole beside nulls."""
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
