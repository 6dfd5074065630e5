"""What to keep of the model's answer, and what counts as a score."""

from dropscore.config.base import Settings


class PredictionRule(Settings):
    select: str | None = None
