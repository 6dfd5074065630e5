"""Google's Pub/Sub emulator, and fake-gcs-server sending it one bucket's notifications."""

import base64
import json
from contextlib import ExitStack

import requests
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from dropscore.adapters.google.connection import PUBSUB_EMULATOR, STORAGE_EMULATOR, Connection
from dropscore.adapters.google.storage import BucketStore
from tests.cloud.servers import HOST, REPOSITORY, Process

PROJECT = "acme-ml"
REGION = "us-central1"
DEPLOYMENT = "dropscore"
NOTIFYING_BUCKET = "drops"

_TOOLS = REPOSITORY / ".tools/cloud"


def topic_path(topic):
    return f"projects/{PROJECT}/topics/{DEPLOYMENT}-{topic}"


class Emulators(ExitStack):
    """Use it in a `with` block. `client` is the ordinary storage client, and `store` is ours."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def __enter__(self):
        if not (_TOOLS / "fake-gcs-server").exists():
            raise RuntimeError("The emulators are not installed; run tests/cloud/setup.sh.")
        with ExitStack() as started:
            self._pubsub = started.enter_context(self._start_pubsub()).wait_for_port()
            self.create_topic("uploads")
            gcs = started.enter_context(self._start_storage()).wait_for_port()
            self.push(started.pop_all())
        self.environment = {STORAGE_EMULATOR: gcs.url, PUBSUB_EMULATOR: self._pubsub.address}
        self.client = storage.Client(
            PROJECT, AnonymousCredentials(), client_options={"api_endpoint": gcs.url}
        )
        self.store = BucketStore(Connection(self.environment))
        return self

    def create_topic(self, topic):
        self._call("PUT", topic_path(topic))

    def subscribe(self, topic, name=None, **fields):
        """Returns the subscription's path."""
        path = f"projects/{PROJECT}/subscriptions/{DEPLOYMENT}-{name or topic}"
        self._call("PUT", path, topic=topic_path(topic), ackDeadlineSeconds=600, **fields)
        return path

    def publish(self, topic, data, **attributes):
        message = {"data": base64.b64encode(data).decode(), "attributes": attributes}
        self._call("POST", f"{topic_path(topic)}:publish", messages=[message])

    def pull(self, subscription):
        """Takes what waits, as pairs of JSON body and attributes."""
        answer = self._call("POST", f"{subscription}:pull", maxMessages=1000, returnImmediately=True)
        received = answer.get("receivedMessages", [])
        if received:
            self._call("POST", f"{subscription}:acknowledge", ackIds=[each["ackId"] for each in received])
        messages = [each["message"] for each in received]
        return [(json.loads(base64.b64decode(each["data"])), each.get("attributes", {})) for each in messages]

    def _call(self, method, path, **body):
        response = requests.request(method, f"{self._pubsub.url}/v1/{path}", json=body, timeout=60)
        assert response.ok, response.text
        return response.json()

    def _start_pubsub(self):
        jar = _TOOLS / "pubsub-emulator.jar"
        command = [_TOOLS / "java", "-XX:TieredStopAtLevel=1", "-jar", jar, f"--host={HOST}", "--port={port}"]
        return Process(command, self._folder / "pubsub.log")

    def _start_storage(self):
        options = {
            "scheme": "http",
            "host": HOST,
            "port": "{port}",
            "backend": "memory",
            "external-url": f"http://{HOST}:{{port}}",
            "public-host": f"{HOST}:{{port}}",
            "location": REGION.upper(),
            "log-level": "error",
            "event.pubsub-project-id": PROJECT,
            "event.pubsub-topic": f"{DEPLOYMENT}-uploads",
            "event.bucket": NOTIFYING_BUCKET,
            "event.list": "finalize",
        }
        return Process(
            [_TOOLS / "fake-gcs-server", *(f"-{name}={value}" for name, value in options.items())],
            self._folder / "storage.log",
            {PUBSUB_EMULATOR: self._pubsub.address},
        )
