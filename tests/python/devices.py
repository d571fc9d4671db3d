"""The devices that the library's tests take PyTorch's tensors to."""

import contextlib

import pytest
import torch

import kiln

GPU = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
)


def _options_for(device):
    """The simulator shuffles its planes, and so finds more deadlocks."""
    return {"seed": 1} if device.startswith("sim") else {}


@contextlib.contextmanager
def on(device):
    """Tensors are made where that device takes them."""
    with torch.device("cuda") if device == "cuda" else kiln.Device(device, **_options_for(device)):
        yield


def finish(x):
    kiln.stream_of(x).synchronize()
