"""A file has landed: check it, cut it into parts and queue them."""

import functions_framework
from cloudevents.http import CloudEvent

from dropscore.events import FileUploaded, RunChanged
from dropscore.wiring.function import Function

_function = Function("on_upload", FileUploaded, RunChanged)


@functions_framework.cloud_event
def on_upload(event: CloudEvent) -> None:
    _function.receive(event)
