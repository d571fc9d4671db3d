"""Python's arithmetic and built-ins on device values."""

import itertools
import math

import numpy as np
import pytest

import kiln
from kiln import Grid, In, Out

FLOATS = ["float16", "float32", "float64"]


def leaky(a):
    return a if a > 0 else -2 * a


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    is_number = ~np.isnan(expected)
    assert np.signbit(got[is_number]).tolist() == np.signbit(expected[is_number]).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_division_is_pythons(device, dtype):
    values = [0.0, -0.0, 0.1, -0.1, 1, -1, 3, -6, 7.5, 1000, math.inf, -math.inf, math.nan]
    a, b = np.array(list(itertools.product(values, values)), dtype).T.copy()
    with np.errstate(all="ignore"):
        assert_same(kiln.ops.map(lambda p, q: p // q, a, b), a // b)
        assert_same(kiln.ops.map(lambda p, q: p % q, a, b), a % b)
        assert_same(kiln.ops.map(lambda p: p % -2, a), a % -2)
        assert_same(kiln.ops.map(lambda p: 7 // p, a), 7 // a)


def test_tiles_and_vectors_divide_as_values_do(device):
    @kiln.kernel
    def tiles(s, x: In, y: Out):
        tile = kiln.load(x, kiln.Box((0, 0), (4, 8)))
        kiln.store(y, (0, 0), tile // 3 * (1 if x[0] < 0 else 0.5) + tile % 2.5)

    @kiln.kernel
    def vectors(s, x: In, y: Out):
        y[0] = x[0] // 3 + x[0] % kiln.lane(x[0], 1)

    x, y = np.arange(-16, 16, dtype="float16").reshape(4, 8), np.zeros((4, 8), "float16")
    tiles[1](x, y)
    assert y.tolist() == (x // 3 + x % 2.5).tolist()
    row, result = kiln.upload(x[0, :4]), kiln.zeros(4, kiln.f16)
    vectors[Grid(1, 1)](row.vectorized(4), result.vectorized(4))
    assert result.numpy().tolist() == (x[0, :4] // 3 + x[0, :4] % x[0, 1]).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "function",
    [
        lambda a: a * (1 if a > 0 else -1),
        lambda a: (0.1 if a > 0 else 0.3) + a,
        lambda a: a * (1 if a > 0 else -1 if a < 0 else 7),
        lambda a: a + ((0.1 if a > 2 else 2) if a > 0 else (3 if a < -3 else 0.7)),
        lambda a: a if a > 0 else (0.1 if a < -3 else 5),
        lambda a: max(a, 0.1 if a < -3 else -9),
        lambda a: round(a / 2),
        lambda a: sum(divmod(a, 3)),
        lambda a: sum(map(leaky, [a, -a])),
        lambda a: a if a != None else -a,  # noqa: E711
    ],
)
def test_an_expression_gives_what_it_does_on_numpys_numbers(dtype, function):
    x = np.array([1, -2, 3, -4, 0], dtype)
    assert kiln.ops.map(function, x).tolist() == np.array(list(map(function, x)), dtype).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_choice_between_numbers_is_stored_in_any_dtype(device, dtype):
    @kiln.kernel
    def choose(s, y: Out):
        i = s.unit_pos()
        share = 0.1 if i == 0 else 0.3
        y[0, i], y[1, i] = share, kiln.cast(share, y.dtype)

    y = np.zeros((2, 2), dtype)
    choose[Grid(1, 2)](y)
    assert y.tolist() == np.array([[0.1, 0.3]] * 2, dtype).tolist()


def test_a_shape_is_subscripted_called_or_unpacked(device):
    @kiln.kernel
    def extents(s, x: In, y: Out):
        rows, columns = x.shape
        every = x.shape[0], x.shape[-1], x.shape(1), rows, columns, kiln.View(x).shape[1]
        for k, extent in enumerate(every):
            y[k] = kiln.cast(extent, y.dtype)

    y = np.zeros(6, "int64")
    extents[Grid(1, 1)](np.zeros((2, 5)), y)
    assert y.tolist() == [2, 5, 5, 2, 5, 5]
