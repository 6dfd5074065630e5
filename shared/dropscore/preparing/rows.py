"""Turns a batch into instances and rejects."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from dropscore.checking.checker import Checker
from dropscore.checking.values import as_text
from dropscore.config.pipeline import Pipeline
from dropscore.reading.batch import FAULTS, INSTANCE, SIZE, Batch
from dropscore.reading.columns import ID, Column

HASH = "_hash"


@dataclass(frozen=True)
class Rows:
    """A checked batch. `_row` counts from 0 within it."""

    received: int
    # `_row`, the instance with its size and hash, and the slots of the id and the kept columns.
    passed: pl.DataFrame
    rejected: pl.DataFrame | None
    absent: frozenset[str]


class RowBuilder:
    def __init__(self, settings: Pipeline, columns: Sequence[Column]) -> None:
        self._checker = Checker(columns)
        self._slots = [column.slot for column in columns if column.feature]
        self._instance = pl.format(_template(settings), *self._slots) if self._slots else None

    def build(self, batch: Batch) -> Rows:
        """Raises Undecided."""
        cells = batch.cells
        if cells.is_empty():
            return Rows(0, cells, None, batch.absent)
        passed = cells.drop(self._slots).get_columns()
        failures = None
        if self._instance is None:
            text = cells.get_column(INSTANCE)
        else:
            checked = self._checker.check(batch)
            text = pl.DataFrame(checked.values).select(self._instance).to_series().alias(INSTANCE)
            passed.append(text)
            failures = checked.failures
        if SIZE not in cells:
            passed.append(text.str.len_bytes().cast(pl.Int64).alias(SIZE))
        rows = pl.DataFrame([*passed, text.hash().alias(HASH)]).with_row_index("_row")
        rejected = _rejects(batch, failures)
        if rejected is not None:
            rows = rows.filter(
                pl.Series([True]).new_from_index(0, rows.height).scatter(rejected["_row"], False)
            )
        return Rows(cells.height, rows, rejected, batch.absent)


def _rejects(batch: Batch, failures: pl.DataFrame | None) -> pl.DataFrame | None:
    found = [] if failures is None else [failures]
    if batch.faults:
        found.insert(0, pl.DataFrame(list(batch.faults), FAULTS, orient="row"))
    if not found:
        return None
    rejects = pl.concat(found)
    rejects = rejects.filter(rejects["_row"].is_first_distinct()).sort("_row")
    if ID in batch.cells:
        ids = as_text(batch.cells.get_column(ID).gather(rejects["_row"]))
        rejects = rejects.with_columns(rejects["_id"].fill_null(ids))
    return rejects


def _template(settings: Pipeline) -> str:
    """The instance as a `pl.format` string, in which braces are doubled."""
    names = [json.dumps(name).replace("{", "{{").replace("}", "}}") for name in settings.features]
    if settings.model.instance == "array":
        # Vertex itself wraps an array for PyTorch.
        return "[" + ", ".join("{}" for _ in names) + "]"
    bare = (
        "{}"
        if settings.model.instance == "value"
        else "{{" + ", ".join(name + ": {}" for name in names) + "}}"
    )
    return '{{"data": ' + bare + "}}" if settings.model.container == "pytorch" else bare
