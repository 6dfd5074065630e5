"""Reads JSON Lines: by feature, or each line as one instance."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from dropscore.config.pipeline import Pipeline
from dropscore.errors import Refusal
from dropscore.reading import json_text, limits
from dropscore.reading.batch import INSTANCE, LONGEST_VALUE, Batch, Fault, Pieces
from dropscore.reading.columns import ID, Column, candidates, plain_name, wanted_columns
from dropscore.reading.json_members import key_name, members_of, token_text
from dropscore.reading.json_text import SCALAR, BadJson, array_of, object_of
from dropscore.reading.streams import Content, lines_of, text_blocks

_SHALLOW = f"(?:{SCALAR}|{array_of(SCALAR)}|{object_of(SCALAR)})"
_VALID = f"^(?:{SCALAR}|{array_of(_SHALLOW)}|{object_of(_SHALLOW)})$"
_OPENS_DOCUMENT = re.compile(r"[\[{]+|\[\s*\{.*,|\{.*\},")
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{.*\}\s*\]")


def read_json_lines(content: Content, settings: Pipeline, name: str) -> Pieces:
    columns = wanted_columns(settings)
    in_order = [column.name for column in columns if column.feature]
    # Without `source.columns`, an array holds the features and nothing else.
    positions = settings.source.columns or (in_order if {c.name for c in columns} == set(in_order) else None)
    parse = _by_column if settings.features else _as_they_are
    most = max(1, limits.BATCH_CELLS // max(1, len(columns)))
    for lines in json_lines(content, settings.source.encoding, name):
        for start in range(0, len(lines), most):
            yield partial(parse, lines.slice(start, most), columns, positions)


def json_lines(content: Content, encoding: str, name: str) -> Iterator[pl.Series]:
    """The lines that are not blank."""
    started = False
    for block in text_blocks(content, encoding):
        lines = lines_of(block).str.strip_chars(" \t\ufeff")
        lines = lines.filter(lines != "")
        if lines.is_empty():
            continue
        whole_list = (
            len(lines) == 1 and re.search(r"\.json(\.gz)?$", name) and _LIST_OF_OBJECTS.fullmatch(lines[0])
        )
        if not started and (whole_list or _OPENS_DOCUMENT.fullmatch(lines[0])):
            raise Refusal(
                "The file is one JSON document, not JSON Lines. Put each row on a line of its own, as "
                "`jq -c '.[]'` does."
            )
        started = True
        yield lines


def _by_column(lines: pl.Series, columns: Sequence[Column], positions: Sequence[str] | None) -> Batch:
    members, faults = members_of(lines, positions)
    by_key = {
        key: group for (key,), group in members.partition_by("key", as_dict=True, include_key=False).items()
    }
    limits.require_few_columns(len(by_key) // len(lines))
    groups = list(by_key.values())
    found = candidates(columns, [key_name(str(key)) for key in by_key])
    tokens = []
    for column in columns:
        group = pl.concat([groups[place] for place in found[column.slot]] or [members.clear().drop("key")])
        rows = group["row"]
        in_order = rows.is_sorted() and rows.n_unique() == len(rows)
        if in_order and len(rows) == len(lines):
            tokens.append(group["token"])
            continue
        tokens.append(lines.clear(len(lines)).scatter(rows, group["token"]))
        for row in () if in_order else rows.filter(rows.is_duplicated()).unique():
            faults.append(Fault(row, None, column.name, None, "two keys match this column"))
    cells = _cells(columns, tokens, faults)
    absent = frozenset(slot for slot, places in found.items() if not places)
    # Lines that are all broken say nothing about which columns the file has.
    return Batch(cells, tuple(faults), absent if members.height else frozenset(), frozenset(cells.columns))


def _cells(columns: Sequence[Column], tokens: list[pl.Series], faults: list[Fault]) -> pl.DataFrame:
    height = len(tokens[0])
    texts = token_text(pl.concat(tokens, rechunk=False))
    cells = {}
    for n, (column, token) in enumerate(zip(columns, tokens, strict=True)):
        cells[column.slot] = token if column.holds_json else texts.slice(n * height, height)
        if column.feature and column.feature.type == "string":
            for row in (token.str.starts_with("[") | token.str.starts_with("{")).arg_true():
                faults.append(Fault(row, None, column.name, token[row][:LONGEST_VALUE], "not text"))
    return pl.DataFrame(cells)


def _as_they_are(lines: pl.Series, columns: Sequence[Column], positions: Sequence[str] | None) -> Batch:
    faults = []
    unproven = (~lines.str.contains(_VALID)).arg_true()
    for row, line in zip(unproven.to_list(), lines.gather(unproven).to_list(), strict=True):
        try:
            json_text.require_valid(line)
        except BadJson as error:
            faults.append(Fault(row, None, None, line[:LONGEST_VALUE], str(error)))
    if not columns:
        return Batch(lines.alias(INSTANCE).to_frame(), tuple(faults))
    batch = _by_column(lines, columns, positions)
    faults += batch.faults
    if columns[0].slot == ID:
        lines = _without_id(lines, columns[0].name, positions, {fault.row for fault in faults})
    return replace(batch, cells=batch.cells.with_columns(lines.alias(INSTANCE)), faults=tuple(faults))


def _without_id(lines: pl.Series, name: str, positions: Sequence[str] | None, broken: set[int]) -> pl.Series:
    """The model never sees the id."""
    leading = rf"^\{{ *{pl.escape_regex(json.dumps(name))} *: *{SCALAR} *, *"
    rows = [row for row in (~lines.str.contains(leading)).arg_true().to_list() if row not in broken]
    stripped = []
    for line in lines.gather(rows).to_list():
        value = json.loads(line)
        fields = (
            value
            if isinstance(value, dict)
            else dict(zip(positions or (), value if isinstance(value, list) else [value], strict=True))
        )
        for key in (
            [name] if name in fields else [key for key in fields if plain_name(key) == plain_name(name)]
        ):
            del fields[key]
        stripped.append(json.dumps(fields if isinstance(value, dict) else list(fields.values())))
    lines = lines.str.replace(leading, "{")
    return lines.scatter(rows, stripped) if rows else lines
