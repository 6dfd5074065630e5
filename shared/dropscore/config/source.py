"""Where a pipeline's rows come from."""

from typing import Literal, Self

from pydantic import model_validator

from dropscore.config.base import BucketFolder, SettingError, Settings
from dropscore.config.file_reading import FileReading
from dropscore.config.table_reading import TableReading


class Source(FileReading, TableReading, Settings):
    uri: BucketFolder | None = None
    pattern: str | None = None
    marker: str | None = None
    on_overwrite: Literal["keep", "replace"] = "keep"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.uri and self.table:
            raise SettingError("table", "a source is a uri or a table; remove one")
        if self.marker and "/" in self.marker:
            raise SettingError("marker", "give a file name with no folder, such as _SUCCESS")
        return self

    def without_place(self) -> "Source":
        """The keys that apply to a file wherever it lies."""
        return Source.model_validate(self.model_dump(exclude={"uri", *TableReading.model_fields}))
