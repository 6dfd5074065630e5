"""Reads a column of cells as a feature's type, and spells the values as `json.dumps` would."""

import json
from collections.abc import Callable
from datetime import datetime
from json.encoder import encode_basestring_ascii
from typing import Any

import polars as pl

from dropscore.checking.dates import MOMENT, read_moments
from dropscore.checking.doubt import convert_each
from dropscore.checking.numbers import read_numbers
from dropscore.checking.rules import folded_values
from dropscore.checking.spellings import FALSE, MISSING, TRUE, fold
from dropscore.config.features import Feature, Scalar
from dropscore.reading.json_text import BadJson, respelled

_TRUTH = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
# The years 1 to 9999, in microseconds.
_EARLIEST, _LATEST = -62_135_596_800_000_000, 253_402_300_799_999_999
_NEEDS_ESCAPE = r"[^ !#-\[\]-~]"


def read_values(cells: pl.Series, feature: Feature, literal: bool) -> pl.Series:
    """Null where a cell is missing or is not of the type."""
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        cells = pl.Series(dtype=pl.String).clear(len(cells))
    match feature.type:
        case "int" if cells.dtype.is_integer():
            return cells.cast(pl.Int64, strict=False)
        case "int":
            return read_numbers(as_text(cells), True, feature.decimal, literal)
        case "float":
            direct = cells.dtype.is_float() or cells.dtype.is_integer()
            numbers = (
                cells.cast(pl.Float64)
                if direct
                else read_numbers(as_text(cells), False, feature.decimal, literal)
            )
            return numbers.fill_nan(None) if numbers.is_nan().any() else numbers
        case "bool" if cells.dtype == pl.Boolean:
            return cells
        case "bool":
            return convert_each(as_text(cells), lambda text: _TRUTH.get(fold(text)), pl.Boolean())
        case "date" | "timestamp":
            return _moments(cells, feature)
        case "json":
            return convert_each(as_text(cells), _json, pl.String())
    return _allowed_text(as_text(cells), feature) if feature.values else _free_text(as_text(cells))


def as_text(cells: pl.Series) -> pl.Series:
    """Typed cells as Vertex spells their BigQuery types."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype in (pl.Date, pl.Datetime):
        zoned = getattr(cells.dtype, "time_zone", None)
        moments = _in_range(_as_moments(cells))
        text = _spell_moments(moments, "%F" if cells.dtype == pl.Date else "%F %T" if zoned else "%FT%T")
        # Polars cannot print a time outside the calendar.
        return (text + "+00:00" if zoned else text).fill_null(cells.to_physical().cast(pl.String))
    if cells.dtype == pl.Time:
        return cells.dt.to_string("%T%.6f").str.strip_suffix(".000000")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype.is_nested():
        return pl.Series(["[...]"]).new_from_index(0, len(cells)).set(cells.is_null(), None)
    return cells.cast(pl.String)


def typed_literal(value: Scalar, feature: Feature) -> Any:
    """A value from the settings, comparable with what `read_values` gives."""
    if feature.type in ("date", "timestamp"):
        return datetime.fromisoformat(str(value)).replace(tzinfo=None)
    return value


def spell(values: pl.Series, feature: Feature) -> pl.Series:
    """JSON text, with the default or `null` for a missing value."""
    match feature.type:
        case "float":
            text = _spell_floats(values)
        case "date":
            text = '"' + values.cast(pl.Date).cast(pl.String) + '"'
        case "timestamp":
            text = '"' + _spell_moments(values, "%F %T") + '+00:00"'
        case "string" if isinstance(values.dtype, pl.Enum):
            text = pl.Series(map(json.dumps, values.dtype.categories)).gather(values.to_physical())
        case "string":
            text = _amended(
                '"' + values + '"', values, values.str.contains(_NEEDS_ESCAPE), encode_basestring_ascii
            )
        case _:
            text = values.cast(pl.String)
    if not text.has_nulls():
        return text
    return text.fill_null(
        feature.default if feature.type == "json" and feature.default else json.dumps(feature.default)
    )


def _free_text(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFC")
    return text.set(text == "", None) if (text == "").any() else text


def _allowed_text(text: pl.Series, feature: Feature) -> pl.Series:
    allowed = pl.Enum(list(dict.fromkeys(map(str, feature.values or ()))))
    values = text.cast(allowed, strict=False)
    if values.null_count() == text.null_count():
        return values
    exact, folded = set(allowed.categories), folded_values(feature)

    def declared(cell: str) -> str | None:
        return next((value for value in (cell, cell.strip()) if value in exact), folded.get(fold(cell)))

    others = convert_each(text.set(values.is_not_null(), None), declared, pl.String())
    return values.fill_null(others.cast(allowed))


def _json(text: str) -> str | None:
    try:
        return None if fold(text[:10]) in MISSING and fold(text) in MISSING else respelled(text)
    except BadJson:
        return None


def _moments(cells: pl.Series, feature: Feature) -> pl.Series:
    days = feature.type == "date"
    if cells.dtype not in (pl.Date, pl.Datetime):
        return _in_range(read_moments(as_text(cells), feature.date_format, days))
    if days and getattr(cells.dtype, "time_zone", None):
        cells = (
            _in_range(_as_moments(cells))
            .dt.replace_time_zone("UTC")
            .dt.convert_time_zone(cells.dtype.time_zone)
            .dt.replace_time_zone(None)
        )  # type: ignore[attr-defined]
    moments = _in_range(_as_moments(cells))
    return moments.set(moments.to_physical() % 86_400_000_000 != 0, None) if days else moments


def _as_moments(cells: pl.Series) -> pl.Series:
    """By arithmetic that cannot overflow or consult a zone."""
    unit = getattr(cells.dtype, "time_unit", "day")
    ticks = cells.to_physical().cast(pl.Int64)
    if unit == "ns":
        return (ticks // 1000).cast(MOMENT)
    scale = {"day": 86_400_000_000, "ms": 1000, "us": 1}[unit]
    return (ticks.clip(_EARLIEST // scale - 1, _LATEST // scale + 1) * scale).cast(MOMENT)


def _in_range(moments: pl.Series) -> pl.Series:
    outside = ~moments.to_physical().is_between(_EARLIEST, _LATEST)
    return moments.set(outside, None) if outside.any() else moments


def _spell_moments(moments: pl.Series, layout: str) -> pl.Series:
    return moments.dt.to_string(layout + "%.6f" * ("%T" in layout)).str.strip_suffix(".000000")


def _spell_floats(values: pl.Series) -> pl.Series:
    text = values.cast(pl.String)
    size = values.abs()
    # Polars and Python spell a float alike outside this range.
    tiny = (size < 1e-4) & (size >= 1e-9)
    return _amended(text, values, tiny, repr)


def _amended(
    text: pl.Series, values: pl.Series, wrong: pl.Series, spell_one: Callable[[Any], str]
) -> pl.Series:
    if not wrong.any():
        return text
    places = wrong.arg_true()
    return text.scatter(places, list(map(spell_one, values.gather(places).to_list())))
