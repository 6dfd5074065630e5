"""No test may reach beyond this machine."""

import ipaddress
import os
import socket

import pytest
from hypothesis import settings

os.environ["NO_GCE_CHECK"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def _require_loopback(host):
    try:
        local = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local:
        raise RuntimeError(f"A test tried to reach {host}")


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    connect, lookup = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX:
            _require_loopback(address[0])
        return connect(self, address)

    def guarded_lookup(host, *args, **kwargs):
        _require_loopback(host)
        return lookup(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guarded_connect)
        patch.setattr(socket, "getaddrinfo", guarded_lookup)
        yield
