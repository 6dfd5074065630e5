"""Which alerts a change in a run calls for."""

from datetime import datetime

from dropscore.alerting.alert import Alert
from dropscore.state.runs import Run


def alerts_for_status(run: Run) -> list[Alert]:
    """Called in the same write that gives a run a new status, whichever it is."""
    return []


def stuck_alert(run: Run, reason: str, now: datetime) -> Alert:
    """Called once when a run has made no progress for too long; `run.stuck` is then true until it ends."""
    return Alert(id=f"{run.id}-stuck", kind="stuck", incident=f"{run.id}-stuck", at=now, reason=reason)
