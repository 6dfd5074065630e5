"""The keys of `job` that go to Vertex AI as they are."""

from pydantic import JsonValue

from dropscore.config.base import Settings


class Accelerator(Settings):
    type: str
    count: int = 1


class Monitoring(Settings):
    training_data: str


class VertexSettings(Settings):
    machine_type: str = "n1-standard-2"
    accelerator: Accelerator | None = None
    parameters: JsonValue = None
    monitoring: Monitoring | None = None

    @property
    def accelerated(self) -> bool:
        return self.accelerator is not None
