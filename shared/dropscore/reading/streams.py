"""A file's content: unpacked, decoded, and cut into blocks of whole lines."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import polars as pl

from dropscore.errors import Refusal
from dropscore.reading import limits

HEAD_BYTES = 4096
_LONE_RETURN = re.compile(rb"\r(?!\n)")


class Content:
    """A stream whose first bytes can be looked at before it is read."""

    def __init__(self, read: Callable[[int], bytes], packed: bool = False) -> None:
        self._read = read
        self.packed = packed
        self.head = self._unread = read(HEAD_BYTES)

    def read(self, size: int) -> bytes:
        if not self._unread:
            return self._read(size)
        start, self._unread = self._unread[:size], self._unread[size:]
        return start + self._read(size - len(start)) if size > len(start) else start


def unpacked(content: Content, stored: BinaryIO, stored_size: int) -> Content:
    archive = gzip.GzipFile(fileobj=content, mode="rb")  # type: ignore[call-overload]

    def read(size: int) -> bytes:
        try:
            data: bytes = archive.read(size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Refusal("The gzip file is cut off or damaged. Send it again, whole.") from error
        # Judged by its rate so far, so that the refusal need not wait for a gigabyte to be read.
        packing = archive.tell() / max(stored.tell(), 1)
        if packing > limits.MAX_PACKING and packing * stored_size > limits.MAX_UNPACKED_BYTES:
            raise Refusal(
                f"The gzip file unpacks to over {limits.MAX_PACKING} times its size and over "
                f"{limits.MAX_UNPACKED_BYTES // limits.MIB:,} MiB. If that is right, send it unpacked."
            )
        return data

    return Content(read, packed=True)


def text_blocks(content: Content, encoding: str) -> Iterator[bytes]:
    """Valid UTF-8 with no byte-order mark, in blocks whose every line ends in LF or CRLF."""
    rest = b""
    for number, data in enumerate(_as_utf8(content, encoding, limits.BLOCK_BYTES)):
        if number == 0:
            data = data.removeprefix(codecs.BOM_UTF8)
        # A CR at the very end may be half of a CRLF.
        end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
        if len(rest) > limits.MAX_ROW_BYTES:
            raise limits.row_too_large()
        if end:
            yield _checked(b"".join((rest, memoryview(data)[:end])), encoding)
            rest = b""
        rest += data[end:]
    # Some Windows programs still end a file with Ctrl-Z.
    if rest := rest.removesuffix(b"\x1a"):
        yield _checked(rest + b"\n", encoding)


def lines_of(block: bytes) -> pl.Series:
    # Polars takes text that starts with `x^` for a zlib stream, so it is given a first line of our own.
    lines = pl.scan_lines(b"\n" + block).collect(engine="in-memory").to_series().slice(1)
    if len(block) > limits.MAX_ROW_BYTES and (lines.str.len_bytes() > limits.MAX_ROW_BYTES).any():
        raise limits.row_too_large()
    return lines


def block_of(lines: pl.Series) -> bytes:
    if lines.is_empty():
        return b""
    joined: bytes = lines.clone().append(pl.Series([""])).str.join("\n").cast(pl.Binary).item()
    return joined


def scan_text_cells(block: bytes, width: int, separator: str, quote: str | None = '"') -> pl.LazyFrame:
    """Rows of `width` cells, in columns named by their place."""
    names = [str(place) for place in range(width)]
    # A header of our own keeps Polars from taking the first bytes for a mark or a compressed stream.
    header = separator.join(f"{quote or ''}{name}{quote or ''}" for name in names) + "\n"
    return pl.scan_csv(header.encode() + block, separator=separator, quote_char=quote, infer_schema=False)


def split_at_commas(lines: pl.Series, leads: list[str], closing: str) -> list[pl.Series] | None:
    """What follows each lead, if every line is those leads, each with comma-free text, then `closing`."""
    try:
        table = scan_text_cells(block_of(lines), len(leads), ",", quote=None).collect(engine="in-memory")
    except pl.exceptions.PolarsError:
        return None
    pieces = [pl.col(name) for name in table.columns]
    proofs = [piece.str.starts_with(lead) for piece, lead in zip(pieces, leads, strict=True) if lead]
    if table.height != len(lines) or any(table.null_count().row(0)):
        return None
    if not table.select(pl.all_horizontal(*proofs, pieces[-1].str.ends_with(closing)).all()).item():
        return None
    pieces[-1] = pieces[-1].str.strip_suffix(closing)
    rests = (piece.str.slice(len(lead)) if lead else piece for piece, lead in zip(pieces, leads, strict=True))
    return table.select(rests).get_columns()


def _as_utf8(content: Content, encoding: str, size: int) -> Iterator[bytes]:
    stored = iter(partial(content.read, size), b"")
    if codecs.lookup(encoding).name == "utf-8":
        yield from stored
        return
    try:
        yield from map(str.encode, codecs.iterdecode(stored, encoding))
    except UnicodeError as error:
        raise not_text(encoding) from error


def not_text(encoding: str) -> Refusal:
    return Refusal(
        f"The file is not {encoding} text. Save it as UTF-8, or name its encoding in `source.encoding`, "
        "such as cp1252 or utf-16."
    )


def _checked(block: bytes, encoding: str) -> bytes:
    if not block.isascii():
        try:
            pl.Series([block]).cast(pl.String)
        except pl.exceptions.PolarsError as error:
            raise not_text(encoding) from error
    return _LONE_RETURN.sub(b"\n", block) if b"\r" in block else block
