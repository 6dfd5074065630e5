"""Takes result lines apart into the echoed instance and the model's answer."""

import json
import re
from typing import Any

import polars as pl

from dropscore.collecting.classify import classify

ANSWER = {"prediction": pl.String, "shape": pl.String, "explanation": pl.String}

_OPENING = re.compile(r'\{"(instance|prediction)":( ?)')


def split(lines: pl.Series) -> pl.DataFrame:
    """Cuts each line as the first is spelled. `instance` is null unless the rest is one whole prediction.

    The caller completes the proof that a cut was right, by finding `instance` among those it sent.
    """
    opening = _OPENING.match(lines[0] or "")
    first, space = opening.groups() if opening else ("instance", " ")
    second = "prediction" if first == "instance" else "instance"
    head, middle = f'{{"{first}":{space}', f',{space}"{second}":{space}'
    line, at = pl.col("line"), pl.col("at")
    framed = line.str.starts_with(head) & line.str.ends_with("}")
    halves = (
        lines.to_frame("line")
        .with_columns(at=pl.when(framed).then(line.str.find(middle, literal=True)))
        .select(
            line.str.slice(len(head), at - len(head)).alias(first),
            line.str.slice(at + len(middle)).str.strip_suffix("}").alias(second),
        )
        .select(pl.when(pl.col(second).is_not_null()).then(pl.all()).name.keep())
    )
    return classify(halves["prediction"]).with_columns(
        explanation=pl.lit(None, pl.String),
        instance=pl.when(pl.col("shape").is_not_null()).then(halves["instance"]),
    )


def parse(lines: pl.Series) -> tuple[list[Any], pl.DataFrame]:
    """The instances and the answers of those lines that are results, in whatever spelling."""
    instances, predictions, explanations = [], [], []
    for line in lines.drop_nulls():
        try:
            # Unlike orjson, this reads NaN and keeps every digit of an integer.
            result = json.loads(line.removeprefix("\ufeff"))
            instance, prediction = result["instance"], json.dumps(result["prediction"])
        except (ValueError, RecursionError, KeyError, TypeError):
            continue
        instances.append(instance)
        predictions.append(prediction)
        explanations.append(json.dumps(result["explanation"]) if "explanation" in result else None)
    answers = classify(pl.Series(predictions, dtype=pl.String))
    return instances, answers.with_columns(explanation=pl.Series(explanations, dtype=pl.String))
