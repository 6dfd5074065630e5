"""The keys of `source` that say how a file is read."""

from typing import Literal

from dropscore.config.base import Settings

FileFormat = Literal["csv", "jsonl", "parquet", "tf-record", "file-list"]


class FileReading(Settings):
    format: FileFormat | None = None
