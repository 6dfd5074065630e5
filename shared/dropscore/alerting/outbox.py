"""Alerts wait in the store until every channel has taken them."""

from dropscore.alerting.alert import Alert
from dropscore.services import Services


def post(services: Services, alert: Alert) -> None:
    """Store an alert and say that it waits. Posting one id twice, however late, sends it once."""


def tick(services: Services) -> None:
    """Called on each scheduled tick."""


def deliver(services: Services) -> None:
    """Handles AlertRaised."""
