"""The versions of one source: which repeat the one before, and whose scores are current."""

import hashlib
import json
from contextlib import suppress

from pydantic import AwareDatetime, Field

from dropscore.config.pipeline import Pipeline
from dropscore.engine.transitions import end, reopen
from dropscore.errors import Conflict, Pending
from dropscore.ports import ABSENT
from dropscore.services import Services
from dropscore.state.index import get_run, source_hash
from dropscore.state.receipts import published_scores, receipt_uri
from dropscore.state.records import FORMAT, Data, Record
from dropscore.state.runs import Run, SourceVersion, Status, Verdict

_REMEMBERED_VERSIONS = 100
_STANDING = (Status.QUEUED, Status.SCORING, Status.PUBLISHING, Status.PUBLISHED, Status.HELD)


class Version(Data):
    run_id: str
    time: AwareDatetime
    generation: int
    revision: int
    lineage: str
    fingerprint: str | None
    # The earlier run that already covers it.
    repeats: str | None = None
    published: bool = False

    @property
    def order(self) -> tuple[AwareDatetime, int, int]:
        return self.time, self.generation, self.revision


class SourceHistory(Record):
    versions: list[Version] = Field(default_factory=list)

    @property
    def current(self) -> list[Version]:
        published = [version for version in self.versions if version.published]
        return [version for version in published if version.lineage == published[-1].lineage]

    def put(self, version: Version) -> None:
        others = [other for other in self.versions if other.run_id != version.run_id]
        self.versions = sorted([*others, version], key=lambda each: each.order)
        kept = {each.lineage for each in self.current + self.versions[-_REMEMBERED_VERSIONS:]}
        self.versions = [each for each in self.versions if each.lineage in kept]


def _key(pipeline: str, source_uri: str) -> str:
    return f"sources/{pipeline}/{source_hash(source_uri)}.json"


def _version_of(run: Run, source: SourceVersion | None = None) -> Version:
    source = source or run.source
    return Version(
        run_id=run.id,
        time=source.time,
        generation=0 if source.window else int(source.version),
        revision=run.revision,
        lineage=run.lineage,
        fingerprint=run.fingerprint,
    )


def history_of(services: Services, pipeline: str, source_uri: str) -> SourceHistory:
    return services.ledger.get(SourceHistory, _key(pipeline, source_uri)) or SourceHistory()


def fingerprint(services: Services, run: Run) -> str:
    """Raises NotFound if the source has gone."""
    digests = [services.store.digest(file.uri, file.generation) for file in run.source.files]
    model = run.model and (run.model.version or run.model.name, run.model.region and run.model.name)
    return hashlib.sha256(json.dumps([digests, scoring_terms(run.settings), model]).encode()).hexdigest()


def scoring_terms(settings: Pipeline) -> str:
    """The settings that shape a run's results. How its jobs are sized or where they run does not."""
    shaping = {"parameters", "explanation", "monitoring"}
    return settings.model_dump_json(
        exclude={"expect": True, "model": {"name"}, "job": set(type(settings.job).model_fields) - shaping}
    )


def register(services: Services, run: Run) -> str | None:
    """Enter a run in its source's history, and return the run that makes it needless, if one does.

    Where files were added to a marked folder, `run` is cut down to the new ones.
    """
    whole, repeats = run.source, None

    def enter(history: SourceHistory) -> None:
        nonlocal repeats
        run.source = whole
        adds_files = whole.uri.endswith("/") and run.revision == 0
        repeats = _covering_run(services, run, history) if adds_files or not run.requested else None
        history.put(_version_of(run).model_copy(update={"repeats": repeats}))

    services.ledger.change(SourceHistory, _key(run.pipeline, run.source.uri), enter, default=SourceHistory)
    return repeats


def _covering_run(services: Services, run: Run, history: SourceHistory) -> str | None:
    order = _version_of(run).order
    others = [version for version in history.versions if version.run_id != run.id]
    # Scoring this version now would put it ahead of the run that stands for a newer one.
    if newer := next((each.repeats for each in others if each.order > order and each.repeats), None):
        return newer
    earlier = [version for version in others if version.order < order]
    before = _standing_run(services, earlier[-1].repeats or earlier[-1].run_id) if earlier else None
    if before is None:
        return None
    pinned = run.model is not None and run.model.version is not None
    if (
        pinned
        and earlier[-1].fingerprint == run.fingerprint
        and before.prepared
        and before.prepared.repeatable
    ):
        return before.id

    if run.source.uri.endswith("/") and run.revision == 0:
        members = (_standing_run(services, each.run_id) for each in earlier if each.lineage == before.lineage)
        covered = {(file.uri, file.generation) for each in members if each for file in each.source.files}
        added = [file for file in run.source.files if (file.uri, file.generation) not in covered]
        if len(run.source.files) - len(added) == len(covered):
            if not added:
                return before.id
            run.source = run.source.model_copy(update={"files": added})
            run.continues = before.lineage
    return None


def _standing_run(services: Services, run_id: str) -> Run | None:
    """The run, or the retry in its place, if its rows are scored or on their way."""
    run = get_run(services.ledger, run_id)
    if run is None:
        return None
    if run.status == Status.PREPARING:
        raise Pending(30)
    if run.status in _STANDING and (run.verdict is None or run.verdict.status in _STANDING):
        return run
    retry = get_run(services.ledger, run.successor) if run.successor else None
    return _standing_run(services, retry.id) if retry and retry.retries == run.id else None


def replacement_of(services: Services, run: Run) -> str | None:
    """Under `on_overwrite: replace`, the newer run that has already published."""
    if not run.versioned or run.settings.source.on_overwrite != "replace":
        return None
    current = history_of(services, run.pipeline, run.source.uri).current
    if current and current[-1].lineage != run.lineage and current[-1].order > _version_of(run).order:
        return current[-1].run_id
    return None


def replaced_by(successor: str) -> Verdict:
    return Verdict(status=Status.SUPERSEDED, reason=f"Run {successor} scored a newer version of the source.")


def record_published(services: Services, run: Run, source: SourceVersion | None = None) -> None:
    """Make a run's scores current unless newer ones are. `source` is a later upload of the same bytes."""
    version = _version_of(run, source).model_copy(update={"published": True})
    key = _key(run.pipeline, run.source.uri)
    history = services.ledger.change(
        SourceHistory, key, lambda each: each.put(version), default=SourceHistory
    )
    _write_current(services, run)
    if run.settings.source.on_overwrite != "replace":
        return
    newest = history.current[-1]
    outdated = [each for each in history.versions if each.published and each.lineage != newest.lineage]

    def supersede(old: Run) -> None:
        if old.status == Status.PUBLISHED:
            old.successor = newest.run_id
            end(old, replaced_by(newest.run_id), services.clock.now())

    def forget(history: SourceHistory) -> None:
        history.versions = [each for each in history.versions if each not in outdated]

    for old in outdated:
        reopen(services, old.run_id, supersede)
    if outdated:
        services.ledger.change(SourceHistory, key, forget)


def _write_current(services: Services, run: Run) -> None:
    uri = f"{run.output}current/{source_hash(run.source.uri)}.json"
    while True:
        # Read before the history, so that a slow writer cannot put an older answer over a newer one.
        stored = services.store.read(uri)
        current = history_of(services, run.pipeline, run.source.uri).current
        runs = [found for version in current if (found := get_run(services.ledger, version.run_id))]
        pointer = {
            "format": FORMAT,
            "pipeline": run.pipeline,
            "source": run.source.uri,
            "run_ids": [each.id for each in runs],
            "receipts": [receipt_uri(each) for each in runs],
            "scores": [name for each in runs for name in published_scores(each).values()],
        }
        data = json.dumps(pointer, indent=2).encode()
        if stored and stored.data == data:
            return
        with suppress(Conflict):
            services.store.write(uri, data, if_generation=stored.generation if stored else ABSENT)
            return
