import pytest

from tests.cloud.emulators import Emulators


@pytest.fixture(scope="package")
def emulators(tmp_path_factory):
    with Emulators(tmp_path_factory.mktemp("emulators")) as running:
        running.client.create_bucket("contracts")
        yield running
