"""The keys of `source` that say how a table is read."""

from dropscore.config.base import Settings, TableName


class TableReading(Settings):
    table: TableName | None = None
