"""A run's first step: fix its model version, then check and cut up its source."""

from datetime import timedelta

from dropscore.engine import versions
from dropscore.engine.intake import MAX_FILES_IN_DROP
from dropscore.engine.rows import hand_off_if_heavy, run_step, work_on
from dropscore.engine.transitions import end, move, wind_up
from dropscore.errors import NotFound, Pending, Refusal
from dropscore.events import RunChanged
from dropscore.planning.locations import check_locations
from dropscore.planning.verdicts import judge_input
from dropscore.services import Services
from dropscore.state.leases import Claim
from dropscore.state.runs import Prepared, Run, Status, Verdict

MAX_SOURCE_BYTES = 200 * 10**9
# How much longer than plain text a compressed or columnar byte takes to prepare, roughly.
_PACKED_WEIGHT = 8
_PLAIN_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")


def prepare(services: Services, claim: Claim[Run]) -> None:
    draft = claim.record.model_copy(deep=True)
    try:
        outcome = _examine(services, claim, draft)
    except NotFound:
        outcome = _vanished(services, draft)
    except Refusal as refusal:
        outcome = Verdict(
            status=Status.REFUSED, reason=refusal.reason, fault=refusal.fault, detail=refusal.detail
        )

    def apply(run: Run) -> None:
        now = services.clock.now()
        run.source, run.continues, run.successor = draft.source, draft.continues, draft.successor
        run.model, run.fingerprint = draft.model, draft.fingerprint
        if isinstance(outcome, Verdict):
            end(run, outcome, now)
            return
        run.prepared = outcome.model_copy(deep=True)
        if refusal := judge_input(run.settings, outcome.received, outcome.rejected, outcome.reasons):
            run.prepared.parts = []
            wind_up(run, refusal, now)
            return
        for part in run.parts:
            part.sending = part.shard
        run.round.not_before = now
        move(run, Status.QUEUED if run.parts else Status.PUBLISHING, now)

    claim.commit(apply)


def _examine(services: Services, claim: Claim[Run], run: Run) -> Prepared | Verdict:
    if claim.keeps_dying:
        return Verdict(
            status=Status.FAILED,
            fault="platform",
            reason=f"Preparing the source stopped its worker {run.deaths} times. Read the function's logs.",
        )
    if not run.source.window:
        _check_files(services, run)
    run.model = run.model or services.batch.resolve_model(run.settings)
    _check_locations(services, run)
    if not run.source.window and not run.smoke:
        run.fingerprint = run.fingerprint or versions.fingerprint(services, run)
        if earlier := versions.register(services, run):
            run.successor = earlier
            reason = f"Run {earlier} already covers this source as it now is. Nothing was spent."
            return Verdict(status=Status.SUPERSEDED, reason=reason)
    weight = sum(
        file.size * (1 if file.uri.lower().endswith(_PLAIN_SUFFIXES) else _PACKED_WEIGHT)
        for file in run.source.files
    )
    hand_off_if_heavy(services, claim, weight, RunChanged(run_id=run.id, topic="uploads"))
    return work_on(services, run).prepare(run, run_step(services, claim, "prepare"))


def _check_files(services: Services, run: Run) -> None:
    files = run.source.files
    size = sum(file.size for file in files)
    if not files:
        raise Refusal("The marker's folder holds no data file. Write the files first and the marker last.")
    if len(files) > MAX_FILES_IN_DROP or size > MAX_SOURCE_BYTES:
        raise Refusal(
            f"A drop may hold up to {MAX_FILES_IN_DROP:,} files and {MAX_SOURCE_BYTES // 10**9} GB. Split it."
        )
    if size:
        return
    live = services.store.stat(files[0].uri)
    if live is None or live.generation != files[0].generation:
        raise NotFound(files[0].uri)
    wait = run.source.time + timedelta(seconds=services.timing.empty_file_grace) - services.clock.now()
    if services.timing.empty_file_grace and wait > timedelta(0):
        raise Pending(wait.total_seconds())
    raise Refusal("The file is empty. Send it again with its rows.")


def _check_locations(services: Services, run: Run) -> None:
    region = run.model.region if run.model else None
    if run.source.window:
        from dropscore.tables.work import TableWork

        check_locations(region, TableWork(services).location(run), "the source table")
    else:
        check_locations(region, services.store.location(services.root), f"the staging folder {services.root}")


def _vanished(services: Services, run: Run) -> Verdict:
    marker = run.settings.source.marker if run.source.uri.endswith("/") else None
    live = services.store.stat(run.source.uri + (marker or ""))
    if live and str(live.generation) != run.source.version:
        return Verdict(status=Status.SUPERSEDED, reason="The source was overwritten before it could be read.")
    reason = "The source was deleted before it could be read. Send it again."
    return Verdict(status=Status.FAILED, fault="supplier", reason=reason)
