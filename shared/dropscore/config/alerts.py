"""Where alerts go."""

from dropscore.config.base import Settings


class Channel(Settings):
    url: str


class Expectation(Settings):
    """When a pipeline's data is due."""
