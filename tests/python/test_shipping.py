"""A kernel that Python saves, and a C++ program that runs it with neither Python nor NVRTC."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES
from tile_attention import tile_attention
from tile_matmul import tile_matmul
from tile_softmax import tile_softmax

import kiln

BUILD = Path(os.environ["KILN_BUILD_DIR"])
NO_NVRTC = {"KILN_NVRTC": "/missing", "KILN_CACHE_DIR": "/missing"}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipping") / "saved"
    subprocess.run([sys.executable, EXAMPLES / "shipping.py", folder], check=True)
    return folder


def run(*words, **settings):
    environment = os.environ | NO_NVRTC | settings
    return subprocess.run(words, capture_output=True, text=True, env=environment)


def shipped(*words, **settings):
    return run(BUILD / "bin/examples/shipped", *words, **settings)


@pytest.mark.parametrize("name", ["sim:sm_80", "sim:sm_90a", "cpu", "cuda:0"])
def test_the_program_gets_the_right_numbers(saved, name):
    if name == "cuda:0" and (
        name not in kiln.Device.names() or kiln.Device(name).target.name not in ("sm_80", "sm_90a")
    ):
        pytest.skip("there is no GPU that the bundle serves")
    done = shipped(saved, name)
    assert done.returncode == 0, done.stderr
    x = np.array([[3, 4], [5, 12]])
    printed = np.array(done.stdout.rpartition(":")[2].split(), float).reshape(x.shape)
    np.testing.assert_allclose(printed, 65 * x / np.linalg.norm(x, axis=1, keepdims=True), 1e-5)


def test_the_driver_is_given_the_bundles_code(saved):
    """The stand-in for the driver runs no kernel, so the numbers mean nothing."""
    done = shipped(saved, "cuda", LD_LIBRARY_PATH=str(BUILD / "lib/stand_in"), KILN_LOG="1")
    assert done.stdout.startswith("on cuda:0: "), done.stderr
    assert 'loaded "normalize" for sm_90a from a bundle' in done.stderr


def test_the_program_says_what_it_lacks(saved, tmp_path):
    assert 'kernel "normalize" for sm_75 is in no bundle' in shipped(saved, "sim:sm_75").stderr
    assert "run shipping.py first" in shipped(tmp_path, "sim").stderr


def test_the_saved_kernel_takes_other_sizes_and_strides(saved, tmp_path):
    x = np.random.default_rng(0).standard_normal((300, 5), "float32").T
    np.save(tmp_path / "x.npy", x)
    call = saved / "normalize.kir", tmp_path / "x.npy", "f32:5x300", "2", "--grid", "5"
    flags = "--device", "sim", "--bundle", saved / "normalize.kbundle", "--strict-bundles"
    done = run(os.environ["KILN_COMMAND"], "run", *call, *flags, "-o", tmp_path / "y.npy")
    assert done.returncode == 0, done.stderr
    expected = 2 * x / np.linalg.norm(x, axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, 1e-5)


@pytest.mark.parametrize(
    ("launch", "shape", "tensors", "constants"),
    [
        (tile_softmax[8], (8, 1000), 2, [1000]),
        (tile_matmul[132], (512, 512), 3, []),
        (tile_attention[4, 4, 1], (4, 512, 128), 4, [128]),
    ],
)
def test_a_lessons_text_gives_the_cuda_that_a_bundle_knows_it_by(
    launch, shape, tensors, constants, tmp_path
):
    with kiln.Device("dry:sm_90a"):
        compiled = launch.compile(
            *(kiln.empty(shape, kiln.f16) for _ in range(tensors)), *constants
        )
    (tmp_path / "lesson.kir").write_text(compiled.ir())
    done = run(os.environ["KILN_COMMAND"], "dump", tmp_path / "lesson.kir", "--emit", "cuda")
    assert done.stdout == compiled.cuda()
