"""The tile lessons, as a user runs, pins and ships them."""

import html
import linecache
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES
from tile_attention import attention, tile_attention
from tile_matmul import matmul, tile_matmul
from tile_softmax import softmax, tile_softmax

import kiln
import kiln.testing

BUILD = Path(os.environ["KILN_BUILD_DIR"])
normal = lambda *shape: np.random.default_rng(0).standard_normal(shape).astype("float16")  # noqa: E731


def exact_softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def test_the_lessons_are_right(device):
    x, a, q = normal(3, 100), normal(140, 72), normal(2, 200, 64)
    np.testing.assert_allclose(softmax(x), exact_softmax(x.astype(float)), 2e-3, 1e-6)
    np.testing.assert_allclose(matmul(a, a[:50]), a.astype(float) @ a[:50].T, 2e-3, 1e-3)
    scores = np.where(np.tri(200), q.astype(float) @ q.mT / 8, -np.inf)
    np.testing.assert_allclose(attention(q, q, q), exact_softmax(scores) @ q, 0, 5e-3)


def without_names(cuda):
    """Numbers each parameter and value in the order of first use."""
    numbers = {}
    number = lambda found: f"v{numbers.setdefault(found[0], len(numbers))}"  # noqa: E731
    return re.sub(r"\b[ptv]\d+\w*", number, cuda)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [(softmax, ["8x1000"]), (matmul, ["512x256"] * 2), (attention, ["4x512x128"] * 3)],
)
def test_a_lesson_gives_the_cuda_of_its_twin_in_cpp(function, shapes, target):
    name = f"tile_{function.__name__}"
    common = [*(f"f16:{shape}" for shape in shapes), "--arch", target, "--emit", "cuda"]
    twin = command("dump", name, "--load", BUILD / "lib/libkiln_bench_operations.so", *common)
    own = command("dump", f"{EXAMPLES / name}.py:{function.__name__}", *common)
    assert without_names(own) == without_names(twin)


@pytest.mark.parametrize("name", ["tile_softmax", "tile_matmul", "tile_attention"])
def test_a_lesson_is_no_longer_than_its_twin(name):
    lines = lambda path: len(path.read_text().splitlines())  # noqa: E731
    assert lines(EXAMPLES / f"{name}.py") <= lines(EXAMPLES.parent / f"{name}.hpp")


def command(*words, status=0):
    done = subprocess.run([os.environ["KILN_COMMAND"], *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_the_command_runs_and_times_a_function_or_a_kernel(tmp_path):
    x, file = normal(3, 100), EXAMPLES / "tile_softmax.py"
    np.save(tmp_path / "x.npy", x)
    for call in [f"{file}:softmax"], [f"{file}:tile_softmax", "f16:3x100", "100", "--grid", "3"]:
        call.insert(1, tmp_path / "x.npy")
        command("run", *call, "--device", "sim", "-o", tmp_path / "y.npy")
        np.testing.assert_allclose(np.load(tmp_path / "y.npy"), exact_softmax(x), 5e-3, 1e-6)
    assert " us, " in command("bench", f"{file}:softmax", "f32:8x64", "--device", "cpu")
    assert "has no kernel or function" in command("run", f"{file}:nothing", status=2)
    assert "give --grid" in command("run", f"{file}:tile_softmax", "f32:1x4", status=2)


def test_a_kernel_is_pinned_and_held_to_a_budget(tmp_path, monkeypatch):
    x = kiln.placeholder((8, 1000), kiln.f16)
    kernel, other = (kiln.testing.compile(tile_softmax[8], x, x, width) for width in (1000, 500))
    for matches in kiln.testing.assert_ir_matches, kiln.testing.assert_cuda_matches:
        with monkeypatch.context() as updating:
            updating.setenv("KILN_UPDATE_PINNED", "1")
            matches(kernel, tmp_path / "pinned")
        matches(kernel, tmp_path / "pinned")
        with pytest.raises(AssertionError, match=r"\n-.*1000"):
            matches(other, tmp_path / "pinned")
    kiln.testing.assert_fits(kernel, registers=64)
    with pytest.raises(AssertionError, match="registers"):
        kiln.testing.assert_fits(kernel, registers=4)


def test_the_tensor_cores_lessons_neither_spill_nor_serialise():
    a, q = kiln.placeholder((512, 512), kiln.bf16), kiln.placeholder((4, 512, 128), kiln.bf16)
    out, o = kiln.placeholder(a.shape, a.dtype), kiln.placeholder(q.shape, q.dtype)
    kiln.testing.assert_fits(kiln.testing.compile(tile_matmul[132], a, a, out))
    kiln.testing.assert_fits(kiln.testing.compile(tile_attention[4, 4, 1], q, q, q, o, 128))


def test_a_notebooks_cell_is_a_kernels_source_and_shows_in_its_page():
    cell = "@kiln.kernel\ndef one(s, y: kiln.Out):\n  if y.len() > 0: y[0] = 1  # </iframe>\n"
    name, scope = "/no/such/folder/123.py", {"kiln": kiln}
    linecache.cache[name] = len(cell), None, cell.splitlines(keepends=True), name
    exec(compile(cell, name, "exec"), scope)
    shown = kiln.testing.compile(scope["one"][1], kiln.placeholder(4))._repr_html_()
    assert shown.count("</iframe>") == 1
    assert "if y.len() > 0: y[0] = 1" in html.unescape(html.unescape(shown))
