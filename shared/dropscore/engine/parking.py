"""Messages that cannot be handled are kept and reported, so that they block no others."""

import hashlib
import logging

from dropscore.alerting import outbox
from dropscore.alerting.alert import Alert
from dropscore.logs import log
from dropscore.services import Services


def park(services: Services, function: str, message: bytes, why: str) -> None:
    digest = hashlib.sha256(message).hexdigest()[:24]
    uri = f"{services.root}parked/{function}/{digest}"
    if services.store.stat(uri) is None:
        services.store.write(uri, message)
    log("message_parked", level=logging.WARNING, function=function, uri=uri, reason=why)
    now = services.clock.now()
    # The same message is reported again on another day.
    name = f"dead-letter-{now:%Y%m%d}-{digest}"
    outbox.post(
        services,
        Alert(id=name, kind="dead_letter", incident=name, at=now, reason=why, fault="platform", source=uri),
    )
