"""`kiln.ops`, on NumPy's arrays and Kiln's own tensors."""

import doctest
import gc
import inspect
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import kiln
from kiln import ops

X = np.random.default_rng(0).standard_normal((6, 10)).astype("float32")
assert_close = lambda got, wanted: np.testing.assert_allclose(got, wanted, 1e-5, 1e-5)  # noqa: E731


def test_options_are_keywords(device):
    assert_close(ops.sum(X, axis=1, keepdims=True), X.sum(1, keepdims=True))
    assert ops.sum(X, axis=(0, 1), out_dtype=np.float64).dtype == np.float64
    assert ops.argmax(X.T[::-1], axis=0).tolist() == X.T[::-1].argmax(0).tolist()
    assert_close(ops.rms_norm(X, None, eps=1), X / np.sqrt((X * X).mean(1, keepdims=True) + 1))
    product = ops.matmul(X, X.T, bias=X[:, 0], activation="relu", alpha=2, scales=[X[:, :1]])
    assert_close(product, np.maximum(2 * X[:, :1] * (X @ X.T) + X[:, 0], 0))


def test_a_result_is_of_the_operands_library(device):
    assert type(ops.gelu(X)) is np.ndarray
    own = ops.cast(kiln.upload(X), out_dtype=kiln.bf16)
    assert (own.dtype, own.shape, own.device) == (kiln.bf16, X.shape, device)
    np.testing.assert_allclose(np.asarray(own), X, 2**-8)
    assert ops.cast(X, out_dtype="bfloat16").dtype == kiln.bf16  # NumPy has none.


def test_a_result_keeps_the_layout_of_channels(device):
    x, weights = np.ones((2, 5, 5, 4), "float32").transpose(0, 3, 1, 2), np.ones((8, 4, 3, 3), "f")
    y = ops.conv(x, weights)
    assert y.strides[1] == 4 and y.tolist() == np.full((2, 8, 3, 3), 36).tolist()


def test_an_output_may_be_given(device):
    total = np.ones(10, "float32")
    assert ops.sum(X, axis=0, out=total, accumulate=True) is total
    assert_close(total, X.sum(0) + 1)


def test_functions_are_fused(device):
    low, high = ops.map(lambda a, b: (min(a, b), a if a > b else b), X, 0.5)
    assert (low == np.minimum(X, 0.5)).all() and (high == np.maximum(X, 0.5)).all()
    distance = ops.sum((X, X[0]), axis=1, read=lambda a, b: (a - b) * (a - b), write=kiln.sqrt)
    assert_close(distance, np.linalg.norm(X - X[0], axis=1))
    assert_close(ops.matmul(X, X.T, write=lambda y, g: y * g, extras=[X[:, 1]]), X @ X.T * X[:, 1])
    assert_close(ops.softmax(X, read=lambda x: x * 0).sum(), 6)


def test_a_function_is_traced_once_and_never_goes_stale(capsys):
    def scaled(x):
        print("tracing")
        return x * scale

    scale = 2
    ops.map(scaled, X)
    capsys.readouterr()
    assert_close(ops.map(scaled, X), X * 2)
    assert capsys.readouterr().out == ""
    scale = 3
    assert_close(ops.map(scaled, X), X * 3)
    assert [ops.map(lambda x: kiln.cast(x, own), X).dtype.name for own in ("i8", "f64")] == [
        "int8",
        "float64",
    ]


def test_each_operation_describes_itself():
    for name in dir(ops):
        assert "out" in inspect.signature(getattr(ops, name)).parameters
    assert "keepdims: Keep the reduced axes" in ops.sum.__doc__
    assert "kiln.ops.matmul(x, y, keyword=value, ...)" in ops.matmul.__doc__
    assert f"{len(ops.matmul.strategies) - 4} more in" in ops.matmul.__doc__
    assert ops.matmul.infer(kiln.placeholder((3, 4)), kiln.placeholder((4, 5)))[0].shape == (3, 5)
    with kiln.Device("dry:sm_90a"):
        square = kiln.empty((512, 512), kiln.bf16)
        assert ops.matmul.describe(square, square).startswith("wgmma")


def test_the_docstrings_examples_hold():
    assert [doctest.testmod(module) for module in (kiln, ops)] == [(0, 2), (0, 2)]


def test_dlpack_shares_memory_both_ways():
    array = np.arange(6.0)
    alive = weakref.ref(array)
    again = np.from_dlpack(kiln.from_dlpack(array).reshape((2, 3)).T)
    assert np.shares_memory(array, again)
    del array
    assert again.tolist() == [[0, 3], [1, 4], [2, 5]] and alive() is not None
    del again
    assert alive() is None


def test_importing_kiln_imports_no_framework():
    code = "import kiln, sys; sys.exit(any(x in sys.modules for x in ('torch', 'numpy', 'jax')))"
    assert subprocess.run([sys.executable, "-B", "-c", code], check=False).returncode == 0


@kiln.kernel
def add(s, x: kiln.In, y: kiln.Out, offset):
    if (i := s.absolute_pos()) < x.len():
        y[i] = x[i] + offset


def test_eight_threads_call_at_once():
    def work(thread):
        y = np.empty_like(X)
        for lap in range(50):
            add[kiln.Grid.covering(X.size)](X, y, (thread + lap) % 5)
            assert_close(ops.sum(y, read=lambda x: x * (lap % 3)), (y * (lap % 3)).sum())
            assert (y == X + (thread + lap) % 5).all()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_many_calls_leave_memory_flat():
    def resident_after(calls):
        y = np.empty_like(X)
        for _ in range(calls):
            add[kiln.Grid(1, 64)](X, y, 1)
            ops.map(lambda x: x + 1, X)
            ops.sum(X, axis=0)
            kiln.from_dlpack(X).__dlpack__()
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    with kiln.Device("cpu"):
        before = resident_after(1000)
        assert resident_after(250_000) - before < 2 << 20


def test_a_dtype_equals_its_counterparts():
    assert kiln.f32 == np.float32 == kiln.f32 == np.dtype("f4") == kiln.f32
    assert kiln.f32 not in (np.float64, kiln.i32, 4, None)
