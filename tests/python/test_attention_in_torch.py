"""Attention as a differentiable function, against PyTorch's in f64."""

import pytest
import torch
from attention_problems import DERIVATIVES, softened
from torch.nn import functional

import kiln.torch

attend = kiln.torch.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def device():
    with torch.device("cuda") if torch.cuda.is_available() else kiln.Device("sim"):
        yield


def operands(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def check(own, peer, given):
    exact = [x.detach().double().requires_grad_() for x in given]
    result, wanted = own(*given), peer(*exact)
    gradient = torch.randn_like(wanted)
    got = result, *torch.autograd.grad(result, given, gradient.float())
    wanted = wanted, *torch.autograd.grad(wanted, exact, gradient)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=2e-5, check_dtype=False)


CALLS = {
    "fewer queries": ([(2, 2, 5, 8), (2, 2, 9, 8), (2, 2, 9, 8)], {"is_causal": True}),
    "more queries": ([(2, 2, 9, 8), (2, 2, 5, 8), (2, 2, 5, 8)], {"is_causal": True}),
    "shared heads": ([(1, 4, 20, 8), (1, 2, 9, 8), (1, 2, 9, 8)], {"enable_gqa": True, "scale": 2}),
    "unlike heads": ([(1, 6, 5, 8), (1, 2, 9, 8), (1, 3, 9, 8)], {"enable_gqa": True}),
    "odd widths": ([(1, 2, 5, 3), (1, 2, 9, 3), (1, 2, 9, 5)], {}),
    "matrices": ([(5, 8), (9, 8), (9, 8)], {}),
    "broadcast": ([(2, 3, 1, 5, 8), (3, 2, 9, 8), (9, 8)], {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_pytorchs_function(name):
    shapes, options = CALLS[name]
    check(
        lambda *x: attend(*x, **options),
        lambda *x: functional.scaled_dot_product_attention(*x, **options),
        operands(*shapes),
    )


@pytest.mark.parametrize("shape", [(5, 9), (2, 1, 1, 1, 9), (3, 2, 5, 1)])
def test_a_mask_is_bools_or_floats_that_broadcast(shape):
    given = operands((2, 3, 2, 5, 8), (2, 3, 2, 9, 8), (2, 3, 2, 9, 8))
    floats = torch.randn(shape)
    for mask, exact in (floats > -1, floats > -1), (floats, floats.double()):
        check(
            lambda *x, mask=mask: attend(*x, mask),
            lambda *x, mask=exact: functional.scaled_dot_product_attention(*x, mask),
            given,
        )


def test_it_compiles_with_no_graph_break():
    check(
        torch.compile(lambda *x: attend(*x, is_causal=True), fullgraph=True, backend="aot_eager"),
        lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True),
        operands((2, 2, 9, 8), (2, 2, 5, 8), (2, 2, 5, 8)),
    )


def test_it_follows_autocast():
    q, k, v = operands(*[(1, 1, 5, 8)] * 3)
    with torch.autocast(q.device.type, torch.bfloat16):
        result = attend(q, k, v)
    result.sum().backward()
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(v.grad.sum(2), torch.full((1, 1, 8), 5.0), rtol=0.02, atol=0)


def test_autocast_leaves_f64_to_be_refused():
    q = torch.zeros(5, 8, dtype=torch.float64)
    with torch.autocast(q.device.type, torch.bfloat16), pytest.raises(ValueError, match="f64"):
        attend(q, q, q)


def test_a_gradient_passes_through_a_users_function():
    slope = torch.tensor([0.1])
    options = {"score": softened, "score_derivative": DERIVATIVES[softened], "extras": [slope]}
    positions = torch.arange(20)

    def by_pytorch(q, k, v):
        return softened(q @ k.mT / 4, 0, 0, positions[:, None], positions, slope).softmax(-1) @ v

    given = operands(*[(1, 2, 20, 16)] * 3)
    check(lambda *x: kiln.torch.differentiable_attention(*x, **options), by_pytorch, given)


def test_a_mask_that_changed_before_the_backward_pass_is_an_error():
    mask = torch.zeros(5, 5)
    result = attend(*operands(*[(5, 8)] * 3), mask)
    mask += 1
    with pytest.raises(RuntimeError, match="inplace"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("message", "make_options"),
    [
        ("no dropout", lambda: {"dropout_p": 0.1}),
        ("not both", lambda: {"is_causal": True, "attn_mask": torch.zeros(5, 5)}),
        ("no gradient for a bias", lambda: {"attn_mask": torch.zeros(5, 5, requires_grad=True)}),
        ("does not broadcast", lambda: {"attn_mask": torch.zeros(3, 1, 5, 5)}),
        ("enable_gqa", lambda: {"enable_gqa": False}),
    ],
)
def test_it_refuses_what_it_cannot_honour(message, make_options):
    given = operands((4, 5, 8), (2, 5, 8), (2, 5, 8))
    with pytest.raises(ValueError, match=message):
        attend(*given, **{"enable_gqa": True} | make_options())
