"""take, gather, scatter, index_add and concatenate, against NumPy."""

import numpy as np
import pytest
import torch
from devices import GPU, finish, on

import kiln.torch


@pytest.fixture(params=["sim", "cpu", GPU])
def anywhere(request):
    torch.manual_seed(1)
    with on(request.param):
        yield


def host(x):
    return x.cpu().numpy()


def layouts(*shape):
    """Small whole numbers, whose sums are exact."""

    def draw(*own):
        return torch.randint(-9, 9, own).float()

    backwards = draw(*shape[::-1]).permute(*range(len(shape))[::-1])
    return draw(*shape), backwards, draw(*shape[:-1], shape[-1] + 1)[..., 1:]


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(), (0,), (70,), (3, 5)])
def test_take_puts_the_axes_of_its_indices_in_the_place_of_one(anywhere, axis, shape):
    indices = torch.randint(-6, 6, (*shape, 2))[..., 0]
    for x in layouts(6, 7, 8):
        np.testing.assert_array_equal(
            host(kiln.ops.take(x, indices, axis=axis)),
            host(x).take(host(indices), axis),
            strict=True,
        )


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("index_dtype", [torch.uint8, torch.int32, torch.uint64])
def test_any_dtype_is_taken_by_any_integers(dtype, index_dtype):
    x, indices = torch.randint(2, (300, 16)).to(dtype), torch.tensor([255, 0, 7])
    with on("sim"):
        assert torch.equal(kiln.ops.take(x, indices.to(index_dtype)), x[indices])


def indices_for(axis):
    """Shorter than a tensor of [6, 7, 8] along its other axes, and with repeats."""
    shape = [5, 7, 8]
    shape[axis] = 11
    repeated = torch.randint(-6, 6, [11 if n == 11 else 1 for n in shape]).expand(shape)
    return torch.randint(-6, 6, shape), repeated


def places_of(indices, axis):
    places = list(np.indices(indices.shape))
    places[axis] = host(indices)
    return tuple(places)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_reads_an_element_for_each_index(anywhere, axis):
    for x in layouts(6, 7, 8):
        for indices in indices_for(axis):
            np.testing.assert_array_equal(
                host(kiln.ops.gather(x, indices, axis=axis)), host(x)[places_of(indices, axis)]
            )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_last_of_equal_indices_is_scattered(anywhere, axis):
    for x in layouts(6, 7, 8):
        for indices in indices_for(axis):
            source, wanted = torch.randn(indices.shape), host(x).copy()
            for step in range(11):
                at = tuple(each.take(step, axis) for each in places_of(indices, axis))
                wanted[at] = host(source).take(step, axis)
            np.testing.assert_array_equal(
                host(kiln.ops.scatter(x, indices, source, axis=axis)), wanted
            )
        kiln.ops.scatter(x, indices, source, axis=axis, out=x)
        np.testing.assert_array_equal(host(x), wanted)


def test_a_scatters_source_broadcasts(anywhere):
    hot = kiln.ops.scatter(torch.zeros(2, 3), torch.tensor([[2], [0]]), torch.ones(()), axis=1)
    assert hot.tolist() == [[0, 0, 1], [1, 0, 0]]


def added(x, indices, source, axis):
    wanted = np.moveaxis(host(x).copy(), axis, 0)
    np.add.at(wanted, host(indices), np.moveaxis(host(source), axis, 0))
    return np.moveaxis(wanted, 0, axis)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("count", [0, 1, 16, 150])
def test_index_add_adds_each_slice_once(anywhere, axis, count):
    shape = [6, 7, 8]
    shape[axis] = count
    indices = torch.randint(-6, 6, (count,))
    for x, source in zip(layouts(6, 7, 8), layouts(*shape), strict=True):
        wanted = added(x, indices, source, axis)
        np.testing.assert_array_equal(
            host(kiln.ops.index_add(x, indices, source, axis=axis)), wanted
        )
        kiln.ops.index_add(x, indices, source, axis=axis, out=x)
        np.testing.assert_array_equal(host(x), wanted)


@pytest.mark.parametrize("extent", [1, 256, 70000])
def test_many_indices_add_up_whether_they_repeat_or_not(anywhere, extent):
    x, source = (
        torch.randint(99, (extent,), dtype=torch.int8),
        torch.randint(99, (5000,), dtype=torch.int8),
    )
    indices = torch.randint(extent, (5000,))
    np.testing.assert_array_equal(
        host(kiln.ops.index_add(x, indices, source)), added(x, indices, source, 0)
    )


def test_narrow_floats_add_up_in_f32(anywhere):
    ones = torch.ones(1024, 8, dtype=torch.bfloat16)
    sums = kiln.ops.index_add(ones[:2] * 0, torch.ones(1024, dtype=torch.int32), ones)
    assert sums.tolist() == [[0] * 8, [1024] * 8]


@pytest.mark.parametrize("index", [4, -5, 2**32, -(2**63)])
@pytest.mark.parametrize("name", ["take", "gather", "scatter", "index_add"])
def test_an_index_out_of_range_is_a_fault_that_the_device_survives(anywhere, name, index):
    x, operation = torch.arange(4.0), getattr(kiln.ops, name)
    source = [torch.ones(2)] * (operation.operand_count - 2)
    with pytest.raises(kiln.Error, match="an index is from -n to n - 1"):
        finish(operation(x, torch.tensor([1, index]), *source))
    assert kiln.ops.take(x, torch.tensor([-1])).tolist() == [3]


@pytest.mark.parametrize("axis", [0, -1])
def test_concatenate_takes_operands_or_a_list(anywhere, axis):
    parts = [*layouts(4, 4), torch.zeros(4, 4).narrow(axis, 0, 0)] * 4
    wanted = np.concatenate([host(x) for x in parts], axis)
    for joined in kiln.ops.concatenate(parts, axis=axis), kiln.ops.concatenate(*parts, axis=axis):
        np.testing.assert_array_equal(host(joined), wanted)


def test_the_operators_pass_pytorchs_checks():
    x, indices = torch.randn(4, 3), torch.tensor([2, 0, 2, 1])
    torch.library.opcheck(kiln.torch.concatenate, ([x, x[1:]],))
    torch.library.opcheck(kiln.torch.index_add, (x, indices, x))
    torch.library.opcheck(kiln.torch.topk, (x,), {"k": 2})


X, ROWS = torch.zeros(4, 3), torch.zeros(2, dtype=torch.int64)
WRONG_CALLS = {
    r"integers, and not f32 \[4, 3\] with f32 \[3\]": ("take", X, X[0]),
    "no index into an empty axis": ("take", X[:0], ROWS),
    "rank": ("gather", X, ROWS),
    r"no longer.*\[2, 4\]": ("gather", X, ROWS[:, None].expand(2, 4)),
    "a source that broadcasts": ("scatter", X, ROWS[:, None], X),
    "dtype.*f16": ("index_add", X, ROWS, X[:2].half()),
    "a slice for each": ("index_add", X, ROWS, X),
    r"differ only along axis 0.*\[3, 4\]": ("concatenate", X, X.T),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_a_wrong_call_is_refused_with_its_values(message):
    name, *operands = WRONG_CALLS[message]
    with pytest.raises(ValueError, match=message):
        getattr(kiln.ops, name)(*operands)


def test_an_output_that_is_the_source_is_refused():
    x = torch.zeros(2, 3)
    with pytest.raises(ValueError, match="overlap"):
        kiln.ops.index_add(x, ROWS, x, out=x)
