"""A feature's checks, defined once as data and compiled to Polars or to SQL."""

from typing import Any, Literal

from pydantic import Field, model_validator

from dropscore.config.base import Settings

FeatureType = Literal["int", "float", "bool", "string", "date", "timestamp", "json"]
Scalar = bool | int | float | str


class Feature(Settings):
    """`default`, `min`, `max` and `values` hold values of the feature's own type, as the model gets them."""

    type: FeatureType
    column: str | None = Field(None, alias="from")
    nullable: bool = False
    default: Scalar | None = None
    min: Scalar | None = None
    max: Scalar | None = None
    values: tuple[Scalar, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_literals(cls, raw: Any) -> Any:
        if isinstance(raw, str):
            return {"type": raw}
        return raw
