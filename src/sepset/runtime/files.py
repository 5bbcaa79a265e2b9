"""Text files in and out: any usual encoding, gzip by the name's ending, and writes that are all or nothing."""

import codecs
import contextlib
import gzip
import io
import math
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import charset_normalizer

from sepset.runtime.errors import DataError, SepsetError, TooLarge, byte_size

FilePath = str | os.PathLike[str]

MAX_BYTES = 10**9  # after unpacking
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def extension(path: FilePath) -> str:
    """The ending that tells the format: '.bif' for 'ALARM.BIF.gz'."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_text(path: FilePath, error: type[SepsetError]) -> str:
    """The file's text, with '\\n' for every line end. A file that holds no text raises `error`."""
    blocks = []
    for block in text_blocks(path, error, MAX_BYTES // 100):
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_BYTES:
            raise TooLarge(f"{path} holds more than {byte_size(MAX_BYTES)}, the limit for one file")
    return "".join(blocks)


def read_bytes(path: FilePath) -> bytes:
    try:
        with (gzip.open if _is_packed(path) else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as cause:
        raise DataError(f"{path} is not a complete gzip file: {cause}") from None
    if len(content) > MAX_BYTES:
        raise TooLarge(f"{path} holds more than {byte_size(MAX_BYTES)}, the limit for one file")
    return content


def decoded_exactly(content: bytes, name: str) -> tuple[str, str]:
    """The text with its line ends and any byte-order mark, and the encoding that gives the same bytes back."""
    encoding = _encoding_of(content)
    encoding = {"ascii": "utf_8", "utf_16": "utf_16_be" if content[:1] == b"\xfe" else "utf_16_le"}.get(
        encoding, encoding
    )
    if not encoding or "\0" in (text := content.decode(encoding)):
        raise DataError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252")
    return text, encoding


def text_blocks(
    path: FilePath, error: type[SepsetError], size: int, encoding: str | None = None, notices: list[str] | None = None
) -> Iterator[str]:
    """The same text in pieces of about `size` bytes. By default the first that is not ASCII settles the encoding."""
    decoder, line = codecs.getincrementaldecoder(encoding := encoding or "ascii")(), 1
    lines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        with (gzip.open if _is_packed(path) else open)(path, "rb") as file:
            while block := file.read(size) + file.readline(size):
                if encoding == "ascii":
                    block += file.read(len(block) % 2 * (b"\0" in block))  # a line end in UTF-16 has two bytes
                    if not (encoding := _encoding_of(block)):
                        raise error(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
                    if encoding == "cp1252" and notices is not None:
                        notices.append("it is not UTF-8, and is read as Windows-1252, unless told otherwise (encoding)")
                    decoder = codecs.getincrementaldecoder(encoding)()
                text = lines.decode(decoder.decode(block, final=not file.peek(1)), final=not file.peek(1))
                yield text.removeprefix("\ufeff") if line == 1 else text
                line += text.count("\n")
    except (gzip.BadGzipFile, EOFError, zlib.error) as cause:
        raise error(f"{path} is not a complete gzip file: {cause}") from None
    except UnicodeError as cause:
        line += cause.object[: cause.start].count(b"\n") if isinstance(cause, UnicodeDecodeError) else 0
        raise error(f"{path}: line {line} is not in the file's encoding, {encoding}") from None


def _encoding_of(block: bytes) -> str:
    """The first encoding that fits, not the likeliest text: labels are no prose."""
    readings = charset_normalizer.from_bytes(
        block, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return min((reading.encoding for reading in readings), key=_ENCODINGS.index, default="")


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[TextIO]:
    """A UTF-8 file that takes the place of `path` only if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device can only be written to
        with open(path, "w", encoding="utf-8", newline="") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as raw:
            if target.exists():
                shutil.copymode(target, draft)
            packer = gzip.GzipFile("", "wb", 6, raw, mtime=0) if _is_packed(path) else None
            with packer or contextlib.nullcontext(raw) as binary:
                text = io.TextIOWrapper(binary, encoding="utf-8", newline="")
                yield text
                text.detach()
            raw.flush()
            os.fsync(raw.fileno())
        os.replace(draft, target)
    except OSError as cause:
        raise OSError(cause.errno, cause.strerror, os.fspath(path)) from None  # name the file, not its draft
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name before the message of any error about its content."""
    try:
        yield
    except SepsetError as error:
        if not str(error).startswith((f"{path}:", f"{path} ")):
            error.args = (f"{path}: {error}",)
        raise


def same_file(one: FilePath, other: FilePath) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def _is_packed(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")
