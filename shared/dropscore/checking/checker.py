"""Applies every feature's checks to a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from dropscore.checking.rules import Check, checks_of, missing_spellings
from dropscore.checking.values import as_text, read_values, spell, typed_literal
from dropscore.config.features import Feature
from dropscore.reading.batch import LONGEST_VALUE, Batch
from dropscore.reading.columns import Column


@dataclass(frozen=True)
class Checked:
    # By slot, each row's value as JSON text. A rejected row's values mean nothing.
    values: dict[str, pl.Series]
    # `_row` (from 0 within the batch), `column`, `value` and `reason`: the first failure of each rejected row.
    failures: pl.DataFrame | None


class Checker:
    def __init__(self, columns: Sequence[Column]) -> None:
        features = [(column, column.feature) for column in columns if column.feature]
        self._order = {column.slot: n for n, (column, _) in enumerate(features)}
        # Columns with the same checks are checked as one long column, so a wide file costs no more calls.
        self._alike: dict[Feature, list[Column]] = defaultdict(list)
        for column, feature in features:
            self._alike[feature.model_copy(update={"column": None})].append(column)

    def check(self, batch: Batch) -> Checked:
        """Raises Undecided."""
        height = batch.cells.height
        values, failures = {}, []
        for feature, columns in self._stacks(batch):
            cells = pl.concat([batch.cells.get_column(column.slot) for column in columns], rechunk=True)
            typed = read_values(cells, feature, columns[0].slot in batch.literal)
            for places, reason in _failures(cells, typed, feature):
                failures.append(self._describe(cells, places, reason, columns))
            text = spell(typed, feature)
            values |= {column.slot: text.slice(n * height, height) for n, column in enumerate(columns)}
        if not failures:
            return Checked(values, None)
        ordered = pl.concat(failures).sort("_row", "order", maintain_order=True)
        return Checked(values, ordered.filter(ordered["_row"].is_first_distinct()).drop("order"))

    def _stacks(self, batch: Batch) -> Iterator[tuple[Feature, list[Column]]]:
        schema = batch.cells.schema
        for feature, columns in self._alike.items():
            stacks = defaultdict(list)
            for column in columns:
                stacks[schema[column.slot], column.slot in batch.literal].append(column)
            yield from ((feature, stack) for stack in stacks.values())

    def _describe(
        self, cells: pl.Series, places: pl.Series, reason: str, columns: list[Column]
    ) -> pl.DataFrame:
        height = len(cells) // len(columns)
        which = places // height
        return pl.DataFrame(
            {
                "_row": (places % height).cast(pl.Int64),
                "order": pl.Series([self._order[column.slot] for column in columns]).gather(which),
                "column": pl.Series([column.name for column in columns]).gather(which),
                "value": as_text(cells.gather(places)).str.head(LONGEST_VALUE),
                "reason": pl.Series([reason]).new_from_index(0, len(places)),
            }
        )


def _failures(cells: pl.Series, values: pl.Series, feature: Feature) -> Iterator[tuple[pl.Series, str]]:
    missing = unread = values.is_null().arg_true()
    if len(unread):
        text = as_text(cells.gather(unread)).str.strip_chars().str.to_lowercase()
        absent = text.is_in(missing_spellings(feature)).fill_null(True)
        missing, unread = unread.filter(absent), unread.filter(~absent)
    # Text is read straight into its allowed values, so what is left unread is not among them.
    unread_fails = "values" if isinstance(values.dtype, pl.Enum) else "type"
    for check in checks_of(feature):
        if check.kind in ("required", unread_fails):
            places = missing if check.kind == "required" else unread
        elif (failing := _failing(check, values, feature)) is not None:
            places = failing.arg_true()
        else:
            continue
        if len(places):
            yield places, check.reason


def _failing(check: Check, values: pl.Series, feature: Feature) -> pl.Series | None:
    operands = [typed_literal(operand, feature) for operand in check.operands]
    match check.kind:
        case "finite":
            return values.is_infinite()
        case "min":
            return values.lt(operands[0])
        case "max":
            return values.gt(operands[0])
        case "values":
            return ~values.is_in(operands)
    return None
