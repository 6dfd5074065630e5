import pytest


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    from tests.cloud.stack import Stack

    with Stack(tmp_path_factory.mktemp("stack")) as running:
        yield running
