"""The facts of an alert. None of them is a cell value or a secret."""

from typing import Literal

from pydantic import AwareDatetime

from dropscore.errors import Fault
from dropscore.state.records import Data

AlertKind = Literal[
    "published", "refused", "held", "failed", "stuck", "over_budget", "skew", "dead_letter", "overdue"
]


class Alert(Data):
    # Derived from its cause, so that raising it twice sends it once. Lower-case letters, digits, - and _.
    id: str
    kind: AlertKind
    # Alerts about one trouble share an incident. One that `resolves` says the trouble has cleared.
    incident: str
    resolves: bool = False
    at: AwareDatetime
    reason: str | None = None
    fault: Fault | None = None
    pipeline: str | None = None
    run_id: str | None = None
    source: str | None = None
