"""Blocks of bytes as Polars columns of lines or cells, and back."""

from contextlib import suppress

import polars as pl

# Up to here, Python is quicker than starting Polars' reader.
_FEW_BYTES = 1024
# Polars may take text that starts with one of these for a compressed stream or a byte-order mark.
_MISTAKABLE = (b"x", b"(", b"\x1f", b"\xef")


def lines_of(block: bytes) -> pl.Series:
    """A line that is not UTF-8, as when a file ends inside a character, is null."""
    if len(block) > _FEW_BYTES:
        lead = b"\n" if block.startswith(_MISTAKABLE) else b""
        with suppress(pl.exceptions.ComputeError):
            return pl.read_lines(lead + block).to_series().slice(len(lead)).rechunk()
    lines = block.removesuffix(b"\n").split(b"\n") if block else []
    return pl.Series(list(map(_decoded, lines)), dtype=pl.String)


def _decoded(line: bytes) -> str | None:
    try:
        return line.removesuffix(b"\r").decode()
    except UnicodeDecodeError:
        return None


def block_of(lines: pl.Series) -> bytes:
    if lines.is_empty():
        return b""
    joined: bytes = lines.clone().append(pl.Series([""])).str.join("\n").cast(pl.Binary).item()
    return joined


def cells_of(
    block: bytes, width: int, separator: str, quote: str | None = '"', places: list[int] | None = None
) -> pl.DataFrame:
    """Rows of `width` cells, or only those at `places`, in columns named by their place.

    Raises PolarsError for a long row. A short one raises too if it is the first, and else ends in nulls.
    """
    schema = {str(place): pl.String() for place in range(width)}
    lead = b"\n" if block.startswith(_MISTAKABLE) else b""
    table = pl.scan_csv(
        lead + block,
        has_header=False,
        skip_lines=len(lead),
        schema=schema,
        separator=separator,
        quote_char=quote,
    )
    return (table.select(pl.nth(places)) if places else table).collect(engine="in-memory")


def split_at_commas(lines: pl.Series, leads: list[str], closing: str) -> list[pl.Series] | None:
    """What follows each lead, if every line is those leads, each with comma-free text, then `closing`."""
    try:
        table = cells_of(block_of(lines), len(leads), ",", quote=None)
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
