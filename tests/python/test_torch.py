"""PyTorch's tensors and operators. They are on the GPU if there is one."""

import re
import runpy

import pytest
import torch
from conftest import EXAMPLES
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

import kiln
import kiln.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="there is no GPU")


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


@kiln.kernel
def scale(s, x: kiln.In, y: kiln.Out, factor: kiln.Float):
    if (i := s.absolute_pos()) < x.len():
        y[i] = kiln.cast(kiln.widen(x[i]) * factor, y.dtype)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]
)
def test_tensors_of_any_float_dtype_need_no_copy(dtype):
    x = randn(100).to(dtype)
    y = torch.empty_like(x)
    scale[1](x, y, 2)
    assert_close(y.float(), x.float() * 2)
    assert_close(kiln.ops.cast(x, out_dtype=torch.float64), x.double())
    assert torch.from_dlpack(kiln.from_dlpack(x)).data_ptr() == x.data_ptr()


def test_a_gradient_is_never_lost():
    x = randn(4, requires_grad=True)
    with pytest.raises(ValueError, match="requires a gradient"):
        kiln.ops.gelu(x)
    with torch.no_grad():
        assert_close(kiln.ops.gelu(x), functional.gelu(x))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        kiln.torch.softmax(x).sum().backward()


def test_a_tangent_is_never_lost():
    with forward_ad.dual_level():
        with pytest.raises(ValueError, match="has a tangent"):
            kiln.ops.sum(forward_ad.make_dual(randn(4), randn(4)))
        assert kiln.ops.sum(torch.ones(4, device=DEVICE)).item() == 4


def test_a_kernel_follows_the_attributes_of_its_helpers():
    def helper():
        pass

    def factor_of(function):
        return function.factor

    for helper.factor in 2, 3:
        tripled = kiln.ops.map(lambda v: v * factor_of(helper), torch.ones(1, device=DEVICE))
        assert tripled.item() == helper.factor


def test_tensors_that_cannot_be_used_as_they_lie_are_refused():
    with pytest.raises(ValueError, match="expanded"):
        scale[1](randn(4), randn(1).expand(4), 2)
    with pytest.raises(ValueError, match="resolve_neg"):
        kiln.ops.gelu(randn(4, dtype=torch.complex64).conj().imag)
    with pytest.raises((RuntimeError, BufferError)):
        kiln.ops.gelu(torch.empty(4, device="meta"))


CALLS = {
    "gelu": lambda: ((randn(5, 7),), {}),
    "sum": lambda: ((randn(5, 7),), {"axis": [1], "keepdims": True}),
    "argmax": lambda: ((randn(5, 7),), {"axis": 0}),
    "cumsum": lambda: ((randn(5, 7),), {}),
    "cast": lambda: ((randn(7, 5).T,), {"out_dtype": torch.bfloat16}),
    "layer_norm": lambda: ((randn(5, 7), randn(7)), {"eps": 0.1}),
    "matmul": lambda: ((randn(5, 7), randn(7, 5)), {"bias": randn(5), "scales": [randn(5)]}),
    "conv": lambda: ((randn(2, 9, 9, 4).movedim(3, 1), randn(8, 4, 3, 3)), {"stride": [2]}),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_operator_passes_opcheck(name):
    operands, options = CALLS[name]()
    torch.library.opcheck(getattr(kiln.torch, name), operands, options)
    own = getattr(torch.ops.kiln, name)(*operands, **options)
    assert_close(own, getattr(kiln.ops, name)(*operands, **options))


@kiln.torch.operator("test::scaled", infer=lambda x, factor: x.new_empty(x.shape))
def scaled(x: torch.Tensor, factor: float = 3, *, out: torch.Tensor) -> None:
    scale[kiln.Grid.covering(x.numel())](x.contiguous(), out, factor)


scaled.register_autograd(
    lambda context, gradient: (scaled(gradient, context.factor), None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
)


def test_a_users_kernel_is_an_operator_with_a_backward():
    x = randn(3, 4, requires_grad=True)
    torch.library.opcheck(scaled, (x, 2.0))
    scaled(x).sum().backward()
    assert_close(x.grad, torch.full_like(x, 3))


def test_operators_compile_whole_and_once_for_any_number_of_rows():
    weights = randn(16, 8)

    @torch.compile(fullgraph=True, dynamic=True)
    def layer(x):
        return kiln.torch.softmax(scaled(kiln.torch.matmul(x, weights, activation="relu"))) + 1

    for rows in (3, 5, 40):
        x = randn(rows, 16)
        assert_close(layer(x), ((x @ weights).relu() * 3).softmax(-1) + 1)
        torch.compiler.set_stance("fail_on_recompile")
    torch.compiler.set_stance("default")


def test_an_operator_compiles_for_a_size_that_depends_on_data():
    x = randn(20)
    compiled = torch.compile(
        lambda x: kiln.torch.gelu(x[x > 0]), fullgraph=True, backend="aot_eager"
    )
    assert_close(compiled(x), functional.gelu(x[x > 0]))


@pytest.mark.parametrize("log_sum_exp", [False, True])
def test_an_operator_with_several_results_gives_a_list(log_sum_exp):
    operands = [randn(2, 3, 5, 8) for _ in "qkv"]
    torch.library.opcheck(kiln.torch.attention, operands, {"log_sum_exp": log_sum_exp})
    results = kiln.torch.attention(*operands, log_sum_exp=log_sum_exp)
    assert len(results) == 1 + log_sum_exp
    assert_close(results[0], functional.scaled_dot_product_attention(*operands))


@needs_gpu
def test_work_goes_on_the_current_stream_and_into_its_graph():
    x, graph = randn(256, 256), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        torch.cuda._sleep(10**8)
        late = x + 1
        assert_close(kiln.ops.sum(late, axis=0), late.sum(0), rtol=1e-4, atol=1e-3)
    with torch.cuda.graph(graph):
        y = scaled(kiln.ops.sum(kiln.ops.matmul(x, x)))
    x.fill_(1)
    graph.replay()
    assert y.item() == 3 * 256**3


@needs_gpu
def test_a_gpus_fault_and_two_devices_are_errors():
    with pytest.raises(ValueError, match="in host memory cannot be used on cuda"):
        scale[1](randn(4), torch.empty(4), 2)
    with pytest.raises(ValueError, match="on cuda:0 cannot be used on cpu"):
        scale[1](torch.empty(4), randn(4), 2)
    with pytest.raises(kiln.Error, match=r"test_torch\.py:\d+"):
        scale[1](randn(8), randn(4), 2)
        torch.cuda.synchronize()
        kiln.ops.gelu(randn(4))


@needs_gpu
def test_cupy_and_jax_share_their_memory():
    cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(100, dtype="float32")
        scale[1](x, x, 2)
        total = kiln.ops.sum(x)
        assert isinstance(total, cupy.ndarray) and total.item() == 9900
    ones = jax.numpy.ones((8, 8), "bfloat16")
    product = kiln.ops.matmul(ones, ones)
    assert isinstance(product, jax.Array) and product.sum().item() == 512
    with pytest.raises(ValueError, match="read-only"):
        scale[1](ones, ones, 2)


def test_the_manuals_code_runs():
    code = "".join(path.read_text() for path in EXAMPLES.glob("*.py"))
    for page in "README.md", "docs/python.md":
        snippets = re.findall(r"(?s)```python\n(.*?)```", (EXAMPLES.parents[2] / page).read_text())
        assert snippets and [text for text in snippets if text not in code] == []
    runpy.run_path(str(EXAMPLES / "tutorial.py"))
