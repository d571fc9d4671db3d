"""What the package's tests share."""

import importlib.util
import sys
from pathlib import Path

import pytest

import kiln

EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples/python"
sys.path.insert(0, str(EXAMPLES))


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    """Runs the test on each device that takes the host's memory."""
    with kiln.Device(request.param) as entered:
        yield entered


@pytest.fixture
def load(tmp_path):
    """Saves some source as a file, and imports that."""

    def load(source, name="module"):
        path = tmp_path / f"{name}.py"
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
