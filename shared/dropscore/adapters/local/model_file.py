"""Scores with a saved model in this process."""

import hashlib
import threading
from pathlib import Path
from typing import Any

import orjson

from dropscore.adapters.local.scorer import Failure, Reply
from dropscore.serving.loading import unreadable
from dropscore.serving.predictor import Predictor, complaint
from dropscore.serving.saved_model import SavedModel

# Once this many rows in a row have raised, a piece is taken apart only if a sample of it has a good row.
_STREAK = 1000
_SAMPLES = 32


class ModelFile:
    """A path, and the latest model loaded from it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._loaded: tuple[str, SavedModel] | None = None

    def load(self, wanted: str | None = None) -> tuple[str, SavedModel]:
        """The file's version and model, or the `wanted` version if that is still in memory."""
        with self._lock:
            while self._loaded is None or self._loaded[0] != wanted:
                wanted = self._version()
                if self._loaded is None or self._loaded[0] != wanted:
                    self._loaded = wanted, SavedModel(self._path)
                    # The file may have been replaced while it was being loaded.
                    if self._version() != wanted:
                        self._loaded = None
            return self._loaded

    def _version(self) -> str:
        try:
            with self._path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        except OSError as error:
            raise unreadable(self._path, error) from error


class TableScorer:
    """Scores large tables whatever the job's batch size, since a call costs far more than a row."""

    workers = 1
    batch_rows = 16_384
    batch_bytes = 8 * 2**20

    def __init__(self, predictor: Predictor, stopping: threading.Event) -> None:
        self._predictor = predictor
        self._stopping = stopping
        self._streak = 0

    def score(self, instances: list[bytes]) -> Reply:
        return Reply(self._isolating(instances))

    def diagnose(self) -> None:
        """A model that has loaded cannot be down."""

    def _isolating(self, instances: list[bytes]) -> list[Any]:
        answer = self._try(instances)
        if isinstance(answer, list):
            return answer
        # The statuses are those that tell the engine whether sending a row again could help.
        if len(instances) == 1:
            self._streak += 1
            return [Failure(422, answer)]
        if self._stopping.is_set() or self._hopeless(instances):
            return [Failure(500, answer)] * len(instances)
        middle = len(instances) // 2
        return self._isolating(instances[:middle]) + self._isolating(instances[middle:])

    def _hopeless(self, instances: list[bytes]) -> bool:
        sample = instances[:: max(1, len(instances) // _SAMPLES)]
        return self._streak >= _STREAK and all(isinstance(self._try([row]), str) for row in sample)

    def _try(self, instances: list[bytes]) -> list[Any] | str:
        """The predictions, or the model's complaint."""
        try:
            predictions = self._predictor.predict(list(map(orjson.loads, instances)))
        except Exception as error:
            return complaint(error)
        self._streak = 0
        return predictions
