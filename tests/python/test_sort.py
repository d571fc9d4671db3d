"""sort and topk, against a stable sort by NumPy."""

import math

import numpy as np
import pytest
import torch
from devices import GPU, on

import kiln

FLOATS = [
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
]
INTEGERS = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.uint16,
    torch.int32,
    torch.uint32,
    torch.int64,
    torch.uint64,
]


@pytest.fixture(params=["sim", "cpu", GPU])
def anywhere(request):
    torch.manual_seed(1)
    with on(request.param):
        yield request.param


@pytest.fixture(params=["sim", GPU])
def hopper(request):
    torch.manual_seed(1)
    with on(request.param):
        yield


def bytes_of(x):
    return x.cpu().contiguous().unsqueeze(-1).view(torch.uint8).numpy()


def expected_order(x, axis, descending):
    """NumPy's unique puts NaN last, and joins -0 with +0."""
    host = (x.double() if x.is_floating_point() else x).cpu().numpy()
    ranks = np.unique(host, return_inverse=True)[1].reshape(host.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def check(x, results, axis=-1, descending=False, k=None):
    axis %= x.ndim
    order = expected_order(x, axis, descending).take(range(x.shape[axis] if k is None else k), axis)
    values, indices = results
    assert (values.dtype, indices.dtype) == (x.dtype, torch.int64)
    np.testing.assert_array_equal(indices.cpu(), order)
    np.testing.assert_array_equal(
        bytes_of(values), np.take_along_axis(bytes_of(x), order[..., None], axis)
    )


def check_topk(x, k, axis=-1):
    check(x, kiln.ops.topk(x, k=k, axis=axis), axis, descending=True, k=k)


def any_bits(dtype, *shape):
    """With both zeros, both infinities and NaNs of each sign among the floats."""
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    x = torch.randint(256, (*shape, dtype.itemsize), dtype=torch.uint8).view(dtype)[..., 0]
    if dtype.is_floating_point:
        special = [0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 0.0, -0.0]
        x[..., 3:11] = torch.tensor(special).to(dtype)
    return x


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_each_routine_orders_every_dtype_exactly(hopper, dtype):
    short, long = any_bits(dtype, 3, 70), any_bits(dtype, 4500)
    for x, descending in (short, False), (short, True), (long, dtype.itemsize % 4 == 0):
        check(x, kiln.ops.sort(x, descending=descending), descending=descending)
    check_topk(long, 200)


@pytest.mark.parametrize(
    "shape", [(1,), (300, 2), (70, 9), (5, 256), (2, 257), (4096,), (2, 4097), (20000,)]
)
def test_rows_of_any_length_are_sorted_stably(anywhere, shape):
    x = (torch.randn(shape) * 8).round()
    check(x, kiln.ops.sort(x))


@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((9, 40), 0),
        ((9, 40), 40),
        ((3, 1025), 1),
        ((2, 8193), 50),
        ((40000,), 2000),
        ((33000,), 4096),
        ((5000,), 4097),
    ],
)
def test_the_top_k_are_the_first_of_a_descending_sort(anywhere, shape, k):
    check_topk(torch.randn(shape), k)


@pytest.mark.parametrize("keys", ["equal", "last bit", "least"])
def test_keys_that_barely_differ_keep_their_order(hopper, keys):
    x = {
        "equal": torch.ones(2, 9000),
        "last bit": (torch.randint(2, (2, 9000), dtype=torch.int32) + 0x3F80_0000).view(
            torch.float32
        ),
        "least": torch.zeros(2, 9000, dtype=torch.uint8),
    }[keys]
    check_topk(x, 900)


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_long_rows_take_several_levels_and_segments(device):
    with on(device):
        x = torch.randn(2, 700_001).bfloat16()
        check_topk(x, 1000)
        check(x, kiln.ops.sort(x, descending=True), descending=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_of_any_view_goes_to_any_outputs(hopper, axis):
    x = torch.randn(7, 12, 10)[:, ::2, 1:].permute(1, 2, 0)
    check_topk(x, 3, axis)
    memory = torch.zeros(*x.shape, 2), torch.zeros(x.shape[::-1], dtype=torch.int64)
    out = memory[0][..., 1], memory[1].permute(2, 1, 0)
    check(x, kiln.ops.sort(x, axis=axis, out=out), axis)
    assert not memory[0][..., 0].any()


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_an_empty_tensor_gives_empty_results(hopper, shape):
    assert [x.shape for x in kiln.ops.sort(torch.zeros(shape))] == [shape, shape]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 6}, r"at most 5 along axis 1 of f32 \[2, 5\], and not 6"),
        ({"k": -1}, "from 0"),
        ({}, "needs the option k"),
        ({"k": 1, "axis": 2}, r"axis 2 of f32 \[2, 5\]"),
    ],
)
def test_a_wrong_call_is_refused_with_its_values(options, message):
    with pytest.raises(ValueError, match=message):
        kiln.ops.topk(torch.zeros(2, 5), **options)
