"""What a person can do to a run or a pipeline."""

import re

from dropscore.engine.intake import announce, draft_run, next_revision, store_run
from dropscore.engine.transitions import end, move, reopen, wind_up
from dropscore.engine.versions import scoring_terms
from dropscore.errors import UsageError
from dropscore.events import Ticked
from dropscore.planning.retries import FEW_INSTANCES
from dropscore.services import Services
from dropscore.state.index import PAUSED, get_run, job_key
from dropscore.state.jobs import Job
from dropscore.state.leases import revoke
from dropscore.state.runs import JobUse, Moment, Round, Run, Status, Verdict


def require_run(services: Services, run_id: str) -> Run:
    run = get_run(services.ledger, run_id) if re.fullmatch(r"[a-z0-9_-]{1,64}", run_id) else None
    if run is None:
        raise UsageError(f"There is no run {run_id!r} in {services.root}; `dropscore runs` lists them.")
    return run


def pause(services: Services, pipeline: str) -> None:
    services.ledger.mark(PAUSED + pipeline)


def resume(services: Services, pipeline: str) -> None:
    services.ledger.remove(PAUSED + pipeline)
    services.queue.publish("ticks", Ticked(nudge=True))


def release(services: Services, run_id: str) -> Run:
    """Let a held run spend, or publish what it has."""

    def let_go(run: Run) -> None:
        now = services.clock.now()
        if run.status != Status.HELD or run.verdict is None:
            raise UsageError(f"Run {run.id} is {run.status}, and only a held run can be released.")
        if run.verdict.hold == "budget":
            run.verdict, run.budget_waived, run.round.not_before = None, True, now
            move(run, Status.QUEUED, now)
        else:
            run.verdict = Verdict(status=Status.PUBLISHED)
            move(run, Status.PUBLISHING, now)

    return reopen(services, require_run(services, run_id).id, let_go)


def cancel(services: Services, run_id: str) -> Run:
    """Stop a run, and its job if that carries no other; or give up one that was refused or failed."""

    def stop(run: Run) -> None:
        if run.verdict and run.verdict.status == Status.CANCELLED:
            return
        if run.verdict and run.status in (Status.REFUSED, Status.FAILED) and not run.successor:
            reason = f"It ended as {run.status} and was then cancelled. {run.verdict.reason}"
            end(run, Verdict(status=Status.CANCELLED, reason=reason), services.clock.now())
            return
        if run.status != Status.HELD and (run.exposed or not run.status.working):
            raise UsageError(f"Run {run.id} is {run.status}, so it is too late to cancel it.")
        wind_up(run, Verdict(status=Status.CANCELLED, reason="The run was cancelled."), services.clock.now())

    return reopen(services, require_run(services, run_id).id, stop)


def retry(services: Services, run_id: str) -> Run:
    """Start the next revision of a run, and return it. Asking again returns the same one."""
    old = require_run(services, run_id)
    if old.status == Status.HELD and old.exposed:
        return release(services, run_id)
    successor = get_run(services.ledger, old.successor) if old.successor else None
    if successor and successor.retries == old.id:
        return successor
    _require_retryable(old, has_successor=successor is not None)
    if old.pipeline not in services.config.pipelines:
        raise UsageError(f"The configuration no longer has pipeline {old.pipeline}; put it back to retry.")

    new = draft_run(services, old.pipeline, old.source, next_revision(services, old.pipeline, old.source))
    new.retries, new.continues, new.backfill, new.requested = old.id, old.lineage, old.backfill, True
    if _keeps_parts(services, old, new):
        _take_over(services, old, new)

    def step_aside(run: Run) -> None:
        if run.timeline != old.timeline or run.successor not in (old.successor, new.id):
            raise UsageError(f"Run {run.id} has just changed; look at it again.")
        run.successor, run.owns_staging = new.id, new.staging != run.staging
        if run.status == Status.HELD:
            end(run, Verdict(status=Status.SUPERSEDED, reason=f"It was retried as {new.id}."), new.created_at)

    # First, so that the old run can no longer be released beside the new one.
    reopen(services, old.id, step_aside)
    new = store_run(services, new)
    announce(services, new)
    return new


def _require_retryable(run: Run, *, has_successor: bool) -> None:
    if run.status.working:
        problem = f"is still {run.status}"
    elif run.smoke:
        problem = "was a trial; run `dropscore doctor --smoke` again"
    elif has_successor or (run.status == Status.SUPERSEDED and not run.successor):
        problem = f"has been superseded{f' by {run.successor}' if run.successor else ''}"
    elif run.verdict and run.verdict.hold == "budget":
        problem = f"waits for its cost to be accepted; use `dropscore release {run.id}`"
    elif run.status == Status.PUBLISHED and not run.unanswered:
        problem = "has an answer for every row that was sent; rejected rows need a corrected source"
    elif run.exposed and run.status != Status.PUBLISHED and not run.settled:
        problem = "is still taking its scores back; try again in a minute"
    else:
        return
    raise UsageError(f"Run {run.id} {problem}.")


def _keeps_parts(services: Services, old: Run, new: Run) -> bool:
    """Starting over takes today's features and model, but must never pay again for a usable score."""
    if not old.parts:
        return False
    source_is_there = all(services.store.stat(file.uri, file.generation) for file in old.source.files)
    if old.status == Status.PUBLISHED or old.adds_missing_rows or _open_jobs(old) or not source_is_there:
        return True
    if not any(part.answers for part in old.parts):
        return False
    if old.assembled is None or (old.assembled.scored and not old.assembled.suspect):
        return True
    # The answers were of no use. The same model would give the same again, but today's rule may take them.
    today = services.batch.resolve_model(new.settings)
    asked_the_same = (new.settings.features, new.settings.model) == (
        old.settings.features,
        old.settings.model,
    )
    return asked_the_same and today.version is not None and today == old.model


def _open_jobs(run: Run) -> list[JobUse]:
    carrying = {part.job_id for part in run.parts}
    return [use for use in run.jobs if use.job_id in carrying]


def _take_over(services: Services, old: Run, new: Run) -> None:
    assert old.prepared is not None
    adds_rows = old.status == Status.PUBLISHED or old.adds_missing_rows
    # What shaped the instances is fixed; so is the type of scores that are already out.
    changeable = ("job", "max_failed") if adds_rows else ("job", "max_failed", "prediction")
    new.settings = old.settings.model_copy(update={key: getattr(new.settings, key) for key in changeable})
    new.fingerprint = old.fingerprint if scoring_terms(new.settings) == scoring_terms(old.settings) else None
    new.staging, new.output, new.model = old.staging, old.output, old.model
    new.prepared = old.prepared.model_copy(deep=True)
    if old.status == Status.PUBLISHED and old.assembled:
        new.prepared.parts = [part for part in new.parts if part.unanswered]
        new.prepared.received, new.prepared.rejected = old.assembled.failed, 0
        new.prepared.rejects, new.prepared.reasons = [], []
        new.adds_missing_rows = True
        for part in new.parts:
            part.published_answers = len(part.answers)
    else:
        new.adds_missing_rows = old.adds_missing_rows

    rows_failed = old.shortfall is not None and old.shortfall.hold == "failed_rows"
    batch_size = 1 if rows_failed and old.unanswered <= FEW_INSTANCES else None
    new.round = Round(not_before=new.created_at, batch_size=batch_size)
    new.timeline = [Moment(at=new.created_at, status=Status.QUEUED)]
    for use in _open_jobs(old):
        services.ledger.change(Job, job_key(use.job_id), _read_again)
        new.jobs.append(JobUse(round=0, **use.model_dump(include={"job_id", "instances", "share", "sizing"})))


def _read_again(job: Job) -> None:
    if job.stop and job.report and not job.reread:
        job.stop, job.collected, job.reread = None, None, True
        revoke(job)
