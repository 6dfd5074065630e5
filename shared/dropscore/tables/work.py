"""The steps that touch rows, for a table."""

from dropscore.rowwork import Step
from dropscore.services import Services
from dropscore.state.jobs import Collected, Job
from dropscore.state.parts import Shard
from dropscore.state.runs import Assembled, Prepared, Run
from dropscore.tables.answers import collect, resend
from dropscore.tables.assemble import assemble
from dropscore.tables.names import table_of
from dropscore.tables.places import dataset_around
from dropscore.tables.prepare import prepare
from dropscore.tables.staging import drop_tables


class TableWork:
    def __init__(self, services: Services) -> None:
        self._services = services

    def location(self, run: Run) -> str:
        """Of the source's dataset, and so of the tables that Vertex reads and writes."""
        return dataset_around(self._services.warehouse(), table_of(run.source.uri)).location

    def prepare(self, run: Run, step: Step) -> Prepared:
        return prepare(self._services, run, step)

    def collect(self, job: Job, step: Step) -> Collected:
        return collect(self._services, job, step)

    def resend(self, run: Run, step: Step, limit: int | None) -> dict[int, Shard]:
        return resend(self._services, run, step, limit)

    def assemble(self, run: Run, step: Step, unanswered_reason: str) -> Assembled:
        return assemble(self._services, run, step, unanswered_reason)

    def discard(self, run: Run) -> None:
        drop_tables(self._services, run.staging)
