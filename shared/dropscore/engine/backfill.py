"""Scores what was there before a pipeline, or before its present model."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from dropscore.engine import versions
from dropscore.engine.intake import announce, describe_upload, draft_run, next_revision, store_run
from dropscore.engine.routing import route_to
from dropscore.services import Services
from dropscore.state.index import get_run
from dropscore.state.jobs import ModelVersion
from dropscore.state.runs import Run, SourceVersion, Status


@dataclass(frozen=True)
class Span:
    """Sources whose URI starts with `prefix`, and that arrived from `since` and before `until`."""

    prefix: str
    since: datetime | None = None
    until: datetime | None = None


def uploads_in(services: Services, pipeline: str, watched: str, span: Span) -> Iterator[SourceVersion]:
    for info in services.store.list(span.prefix.rpartition("/")[0] + "/"):
        in_time = (not span.since or span.since <= info.created) and (
            not span.until or info.created < span.until
        )
        route = route_to(services.config, pipeline, info.uri, watched)
        if in_time and info.uri.startswith(span.prefix) and route and not route.smoke:
            yield describe_upload(services, route, info)


def is_scored(services: Services, pipeline: str, source: SourceVersion, model: ModelVersion) -> bool:
    """Whether this model version, asked in today's way, has scored the source or is about to."""
    today = services.config.pipelines[pipeline]
    for version in versions.history_of(services, pipeline, source.uri).versions:
        if str(version.generation) != source.version:
            continue
        run = get_run(services.ledger, version.repeats or version.run_id)
        if run and (run.status.working or run.status in (Status.PUBLISHED, Status.HELD)):
            same_model = run.model is None or (run.model == model and model.version is not None)
            if same_model and versions.scoring_terms(run.settings) == versions.scoring_terms(today):
                return True
    return False


def start_backfill(services: Services, pipeline: str, source: SourceVersion) -> Run:
    run = draft_run(services, pipeline, source, next_revision(services, pipeline, source))
    run.backfill = True
    run = store_run(services, run)
    announce(services, run)
    return run
