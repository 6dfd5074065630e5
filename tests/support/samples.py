"""Public sample files, which lie beside the checkout when they are there at all."""

from pathlib import Path

import pytest

_FOLDER = Path(__file__).resolve().parents[3] / "shared" / "samples"


def sample(name):
    if not _FOLDER.is_dir():
        pytest.skip("the public sample files are not beside this checkout")
    return _FOLDER / name
