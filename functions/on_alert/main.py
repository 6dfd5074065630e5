"""Deliver the alerts that wait, and park the messages that Pub/Sub gave up on."""

import functions_framework
from cloudevents.http import CloudEvent

from dropscore.events import AlertRaised
from dropscore.wiring.function import Function

_function = Function("on_alert", AlertRaised)


@functions_framework.cloud_event
def on_alert(event: CloudEvent) -> None:
    _function.receive(event)
