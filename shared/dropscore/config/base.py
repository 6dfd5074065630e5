"""What every group of settings shares."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )


class SettingError(ValueError):
    """Raised in a validator to blame a key below the group being checked, so that its line is named."""

    def __init__(self, key: str | tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = (key,) if isinstance(key, str) else key


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


BucketFolder = Annotated[
    str,
    matching(r"gs://[a-z0-9][a-z0-9._-]+[a-z0-9](/[^*?\[\]#\r\n]*)?", "write it as gs://bucket/folder/"),
    AfterValidator(lambda uri: uri if uri.endswith("/") else uri + "/"),
]
_TABLE_NAME = r"[a-z][a-z0-9-]*[a-z0-9]\.\w+\.[\w-]+"
TableName = Annotated[str, matching(_TABLE_NAME, "write it as project.dataset.table")]


def is_table_name(text: str) -> bool:
    return re.fullmatch(_TABLE_NAME, text) is not None
