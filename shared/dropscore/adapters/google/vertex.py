"""The BatchService on Vertex AI."""

import importlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from google.api_core.exceptions import BadRequest

from dropscore.adapters.google.connection import TIMEOUT_SECONDS, VERTEX_EMULATOR, Connection
from dropscore.adapters.google.failures import RETRY, translated
from dropscore.adapters.google.vertex_models import obstacles, runs_our_container
from dropscore.adapters.google.vertex_reports import monitored_report_of, report_of
from dropscore.adapters.google.vertex_requests import DEPLOYMENT_LABEL, is_monitored, job_fields, needs_beta
from dropscore.config.pipeline import Pipeline
from dropscore.errors import NotFound, Refusal, Throttled, Unavailable
from dropscore.serving.parameters import for_container
from dropscore.state.jobs import JobReport, JobSpec, ModelVersion

_ROLE = "roles/aiplatform.user on the model's project"
# The dispatcher reads many jobs under one lease, and the next tick reads them again.
_CALL: dict[str, Any] = {"retry": RETRY.with_timeout(10), "timeout": TIMEOUT_SECONDS}
_NO_MODEL = "it does not exist; check the project, region, id and alias in model.name"


class VertexBatchService:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._clients: dict[tuple[str, str, bool], Any] = {}
        self._our_container: dict[str, bool] = {}

    def resolve_model(self, settings: Pipeline) -> ModelVersion:
        name = settings.model.name or ""
        model, region = self._model(name), _region(name)
        for obstacle in obstacles(model, settings, region):
            raise Refusal(f"The model {name} {obstacle}.", fault="model")
        return ModelVersion(
            name=f"{name.partition('@')[0]}@{model.version_id}",
            version=model.version_id,
            parent=name.partition("/models/")[0],
            region=region,
        )

    def create(self, spec: JobSpec) -> JobReport:
        beta = needs_beta(spec)
        job = _package(beta).BatchPredictionJob(job_fields(spec))
        if (parameters := self._parameters(spec, beta)) is not None:
            job.model_parameters = parameters
        role = _ROLE
        if spec.settings.service_account:
            role += f", and roles/iam.serviceAccountUser on {spec.settings.service_account}"
        missing = f"the model {spec.model.name}, or something else that job names, is gone; restore it"
        with translated("create the batch prediction job", role=role, missing=missing):
            # Never retried: each request that arrives is another paid job.
            created = self._jobs(spec.model.parent, beta).create_batch_prediction_job(
                parent=spec.model.parent, batch_prediction_job=job, retry=None, timeout=TIMEOUT_SECONDS
            )
        return report_of(created)

    def get(self, name: str, spec: JobSpec) -> JobReport:
        with translated(f"read the job {name}", role=_ROLE):
            job = self._jobs(name, needs_beta(spec)).get_batch_prediction_job(name=name, **_CALL)
        return monitored_report_of(job) if is_monitored(spec) else report_of(job)

    def find(self, deployment: str, parent: str, since: datetime) -> list[JobReport]:
        start = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        query = f'labels.{DEPLOYMENT_LABEL}={deployment} AND create_time>="{start}"'
        with translated(
            f"list the jobs in {parent}", role=_ROLE, missing="it does not exist; check model.name"
        ):
            jobs = self._jobs(parent).list_batch_prediction_jobs({"parent": parent, "filter": query}, **_CALL)
            return [report_of(job) for job in jobs if job.labels.get(DEPLOYMENT_LABEL) == deployment]

    def cancel(self, name: str) -> None:
        # Vertex answers 400 for a job that has ended.
        with suppress(NotFound), translated(f"cancel the job {name}", role=_ROLE), suppress(BadRequest):
            self._jobs(name).cancel_batch_prediction_job(name=name, **_CALL)

    def _parameters(self, spec: JobSpec, beta: bool) -> Any:
        name = spec.model.name
        if name not in self._our_container:
            try:
                self._our_container[name] = runs_our_container(self._model(name, beta))
            except Unavailable as error:
                # No job was asked for, so the caller need not look for one.
                raise Throttled(str(error)) from error
        return for_container(spec) if self._our_container[name] else spec.settings.parameters

    def _model(self, name: str, beta: bool = False) -> Any:
        try:
            with translated(f"read the model {name}", role=_ROLE):
                return self._client("ModelServiceClient", name, beta).get_model(name=name, **_CALL)
        except NotFound as error:
            raise Refusal(f"Cannot read the model {name}: {_NO_MODEL}.", fault="model") from error

    def _jobs(self, resource: str, beta: bool = False) -> Any:
        return self._client("JobServiceClient", resource, beta)

    def _client(self, kind: str, resource: str, beta: bool) -> Any:
        key = kind, _region(resource), beta
        if key not in self._clients:
            host = self._connection.emulator(VERTEX_EMULATOR) or f"{key[1]}-aiplatform.googleapis.com"
            self._clients[key] = getattr(_package(beta), kind)(
                transport="rest",
                credentials=self._connection.credentials,
                client_options={"api_endpoint": host},
            )
        return self._clients[key]


def _package(beta: bool) -> Any:
    """Each takes longer to import than the rest of a function, and `google.cloud.aiplatform` loads both."""
    return importlib.import_module(
        "google.cloud.aiplatform_v1beta1" if beta else "google.cloud.aiplatform_v1"
    )


def _region(resource: str) -> str:
    return resource.split("/")[3]
