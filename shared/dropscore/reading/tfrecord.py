"""Reads TFRecord: each record is one instance, in base64."""

import struct
from binascii import b2a_base64
from functools import partial

import google_crc32c
import polars as pl

from dropscore.config.pipeline import Pipeline
from dropscore.errors import Refusal
from dropscore.reading import limits
from dropscore.reading.batch import INSTANCE, Batch, Fault, Pieces
from dropscore.reading.streams import Content

# A record is its length, the length's checksum, its data and the data's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4


def starts_tfrecord(head: bytes) -> bool:
    return len(head) >= _HEADER.size and _checksum(head[:8]) == head[8 : _HEADER.size]


def read_tfrecord(content: Content, settings: Pipeline) -> Pieces:
    if settings.features or settings.id or settings.keep:
        raise Refusal(
            "TFRecord records go to the model whole, so they have no columns. Send a file that has them, or "
            "take `features`, `id` and `keep` out of the pipeline."
        )
    wrapper = '{{"data": {{"b64": "{}"}}}}' if settings.model.container == "pytorch" else '{{"b64": "{}"}}'
    done, rest = 0, b""
    while data := content.read(limits.BLOCK_BYTES):
        records, rest = _split(rest + data, done)
        done += len(records)
        yield partial(_encode, records, wrapper)
    if rest:
        raise _damaged(done)


def _split(data: bytes, done: int) -> tuple[list[bytes], bytes]:
    """The whole records, each with its checksum, and what is left over."""
    records: list[bytes] = []
    lengths: dict[bytes, int] = {}
    at = 0
    while (start := at + _HEADER.size) <= len(data):
        header = data[at:start]
        if header not in lengths:
            # Without a sound length, there is no telling where the next record starts.
            if not starts_tfrecord(header):
                raise _damaged(done + len(records))
            lengths[header] = _HEADER.unpack(header)[0]
            if lengths[header] > limits.MAX_ROW_BYTES:
                raise limits.row_too_large()
        end = start + lengths[header] + _FOOTER_BYTES
        if end > len(data):
            break
        records.append(data[start:end])
        at = end
    return records, data[at:]


def _encode(records: list[bytes], wrapper: str) -> Batch:
    bodies = [record[:-_FOOTER_BYTES] for record in records]
    faults = tuple(
        Fault(row, None, None, None, "the record is damaged: its checksum is wrong")
        for row, (record, body) in enumerate(zip(records, bodies, strict=True))
        if not record.endswith(_checksum(body))
    )
    encoded = pl.Series(INSTANCE, [b2a_base64(body, newline=False) for body in bodies], pl.Binary)
    instance = pl.format(wrapper, pl.col(INSTANCE).cast(pl.String)).alias(INSTANCE)
    return Batch(encoded.to_frame().select(instance), faults)


def _checksum(data: bytes) -> bytes:
    crc: int = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _damaged(done: int) -> Refusal:
    return Refusal(f"The TFRecord file is cut off or damaged at record {done + 1:,}. Send it again, whole.")
