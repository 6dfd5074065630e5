"""Large objects, read and written a bounded piece at a time."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import polars as pl

from dropscore.ports import Store

BLOCK_BYTES = 8 * 2**20
# Up to here, Python is quicker than starting Polars' reader.
_FEW_BYTES = 1024


def read_blocks(store: Store, uri: str) -> Iterator[bytes]:
    """Whole lines, about BLOCK_BYTES at a time."""
    with store.open(uri) as stream:
        while block := stream.read(BLOCK_BYTES) + stream.readline():
            yield block


def lines_of(block: bytes) -> pl.Series:
    """A line that is not UTF-8, as when a file ends inside a character, is null."""
    if len(block) > _FEW_BYTES:
        with suppress(pl.exceptions.ComputeError):
            # Polars would take some first bytes for those of a compressed file.
            lines = pl.read_lines(block) if block[0] in b'{["' else pl.read_lines(b"\n" + block).slice(1)
            return lines.to_series().rechunk()
    return pl.Series([_decoded(line) for line in block.removesuffix(b"\n").split(b"\n")], dtype=pl.String)


def _decoded(line: bytes) -> str | None:
    try:
        return line.removesuffix(b"\r").decode()
    except UnicodeDecodeError:
        return None


def write_frame(stream: BinaryIO, frame: pl.DataFrame) -> int:
    """Append a frame as its length and its Arrow bytes, and return the bytes written."""
    buffer = io.BytesIO()
    frame.write_ipc(buffer, compression="uncompressed", compat_level=pl.CompatLevel.oldest())
    data = buffer.getvalue()
    stream.write(len(data).to_bytes(8, "little"))
    stream.write(data)
    return 8 + len(data)


def read_frames(stream: BinaryIO) -> Iterator[pl.DataFrame]:
    while length := int.from_bytes(stream.read(8), "little"):
        yield pl.read_ipc(stream.read(length))


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A column that a frame lacks is null there."""
    return pl.concat(frames, how="diagonal")


def read_parquet(store: Store, uri: str) -> pl.DataFrame:
    with store.open(uri) as stream:
        return pl.read_parquet(stream.read())
