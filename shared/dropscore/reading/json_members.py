"""Takes JSON lines apart into their top-level values, each still spelled as it was written.

Polars' own JSON reader stops at one broken line, reads `true` as 1.0 and `1.7` as 1, and respells numbers.
Here a pattern proves that a line is flat and valid, so that it can simply be split, and Python parses the rest.
"""

from collections.abc import Sequence

import orjson
import polars as pl

from dropscore.reading import json_text
from dropscore.reading.batch import LONGEST_VALUE, Fault
from dropscore.reading.json_text import ESCAPE, ESCAPED_CODE, SCALAR, UNQUOTED, BadJson, array_of

MEMBERS = pl.Schema({"row": pl.UInt32, "key": pl.String, "token": pl.String})

# A string that ends in a comma or a space could be taken for the gap between two members.
_LAST = r'[^"\\\x00-\x20,]'
_STRING = rf'"(?:(?:[^"\\\x00-\x1f]|{ESCAPE})*(?:{_LAST}|{ESCAPE}))?"'
_KEY = rf'"(?:[^"\\\x00-\x1f]|{ESCAPED_CODE})*(?:{_LAST}|{ESCAPED_CODE})"'
_NUMBERS = array_of(f"(?:{UNQUOTED}|{array_of(UNQUOTED)})")
_VALUE = f"(?:{_STRING}|{UNQUOTED}|{_NUMBERS})"
_FLAT_ARRAY = f"^{array_of(SCALAR)}$"


def members_of(lines: pl.Series, positions: Sequence[str] | None) -> tuple[pl.DataFrame, list[Fault]]:
    """`positions` names the elements of an array; None if they have no names.

    A key is as it stands between its quotes, escapes and all.
    """
    rest = lines.alias("line").to_frame().with_row_index("row")
    found = []
    # Programs write a space after each comma and colon, or after none.
    for space in (" ", "") if '": ' in lines[0][:200] else ("", " "):
        member = f"{_KEY}:{space}{_VALUE}"
        flat, rest = _partition(rest, rf"^\{{{member}(?:,{space}{member})*\}}$")
        if flat.height:
            found.append(_split_objects(flat, space))
    if positions and rest.height:
        flat, rest = _partition(rest, _FLAT_ARRAY)
        flat = flat.with_columns(
            token=pl.col("line").str.extract_all(rf"""{json_text.STRING}|[^\s,\[\]"]+""")
        )
        fits = flat["token"].list.len() == len(positions)
        rest = pl.concat([rest, flat.filter(~fits).drop("token")])
        flat = flat.filter(fits).drop("line").explode("token")
        keys = pl.Series(map(_escaped, positions)).gather(
            pl.int_range(flat.height, eager=True) % len(positions)
        )
        found.append(flat.with_columns(key=keys).select(MEMBERS.names()))
    parsed, faults = _parse_each(rest, positions)
    return pl.concat([*found, parsed]), faults


def key_name(key: str) -> str:
    return str(orjson.loads(f'"{key}"')) if "\\" in key else key


def token_text(tokens: pl.Series) -> pl.Series:
    """A string's content, null for null, and anything else as it is written."""
    token = pl.col(tokens.name)
    quoted = token.str.starts_with('"')
    text, escaped = tokens.to_frame().select(
        text=pl.when(quoted).then(token.str.slice(1).str.strip_suffix('"')).when(token != "null").then(token),
        escaped=quoted & token.str.contains("\\", literal=True),
    )
    if escaped.any():
        places = escaped.arg_true()
        text = text.scatter(places, list(map(orjson.loads, tokens.gather(places).to_list())))
    return text


def _partition(lines: pl.DataFrame, pattern: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    if lines.is_empty():
        return lines, lines
    fits = lines["line"].str.contains(pattern)
    return lines.filter(fits), lines.filter(~fits)


def _split_objects(lines: pl.DataFrame, space: str) -> pl.DataFrame:
    member = pl.col("line").str.strip_prefix('{"').str.strip_suffix("}").str.split(f',{space}"')
    pairs = pl.col("line").str.splitn(f'":{space}', 2).struct.rename_fields(["key", "token"])
    return lines.select("row", member).explode("line").select("row", pairs).unnest("line")


def _parse_each(lines: pl.DataFrame, positions: Sequence[str] | None) -> tuple[pl.DataFrame, list[Fault]]:
    rows: list[int] = []
    keys: list[str] = []
    tokens: list[str] = []
    faults = []
    for row, line in lines.iter_rows():
        try:
            fields = _fields(json_text.parse_exactly(line), positions)
            names, values = list(map(_escaped, fields)), list(map(json_text.token_of, fields.values()))
        except BadJson as error:
            faults.append(Fault(row, None, None, line[:LONGEST_VALUE], str(error)))
            continue
        rows += [row] * len(names)
        keys += names
        tokens += values
    return pl.DataFrame({"row": rows, "key": keys, "token": tokens}, MEMBERS), faults


def _fields(value: object, positions: Sequence[str] | None) -> dict[str, object]:
    if isinstance(value, dict):
        return value
    if positions is None:
        raise BadJson("not a JSON object; for arrays, name their elements in source.columns")
    elements = value if isinstance(value, list) else [value]
    if len(elements) != len(positions):
        raise BadJson(
            f"too {'few' if len(elements) < len(positions) else 'many'} values: a row has {len(positions)}"
        )
    return dict(zip(positions, elements, strict=True))


def _escaped(name: str) -> str:
    return json_text.token_of(name)[1:-1]
