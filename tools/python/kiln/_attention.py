"""Attention as a differentiable function of PyTorch's tensors."""

import math
from typing import Any

import torch
from torch.nn import functional
from torch.utils import _pytree as trees

from . import ops
from ._errors import ArgumentError

_BACKWARD_OPTIONS = "score_derivative", "unordered"
_FLOATS = torch.float16, torch.bfloat16, torch.float32
_WIDTH_STEP = 8


def _operations() -> Any:
    """The compiler needs operators. They cost the host more, and take no Python function."""
    return torch.ops.kiln if torch.compiler.is_compiling() else ops


class _Attention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(
        ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, options: dict[str, Any]
    ) -> Any:
        own = {name: value for name, value in options.items() if name not in _BACKWARD_OPTIONS}
        result, logs = _operations().attention(q, k, v, log_sum_exp=True, **own)
        # Saving the options' tensors makes PyTorch refuse a backward pass after one has changed.
        ctx.save_for_backward(q, k, v, result, logs, *_tensors_in(options))
        ctx.options = options
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        operands = (
            *ctx.saved_tensors[:5],
            gradients[0].contiguous() if 0 in gradients[0].stride() else gradients[0],
        )
        return *_operations().attention_backward(*operands, **ctx.options), None


def _tensors_in(options: dict[str, Any]) -> list[torch.Tensor]:
    return [x for x in trees.tree_leaves(options) if isinstance(x, torch.Tensor)]


def differentiable_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **options: Any
) -> Any:
    """The result of `kiln.ops.attention`, whose gradients reach `q`, `k` and `v`.

    It takes the options of `kiln.ops.attention_backward`. A strategy goes to both passes.
    """
    if torch.is_grad_enabled() and any(x.requires_grad for x in _tensors_in(options)):
        raise ArgumentError(
            "attention has no gradient for a bias, a mask or an extra; detach that tensor"
        )
    if "log_sum_exp" in options or "out" in options:
        raise ArgumentError("differentiable_attention takes no log_sum_exp and no out")
    if torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v)):
        if (options.get("score") is None) != (options.get("score_derivative") is None):
            raise ArgumentError("a gradient needs score and score_derivative together")
        return _Attention.apply(q, k, v, options)  # type: ignore[no-untyped-call, unused-ignore]
    own = {name: value for name, value in options.items() if name not in _BACKWARD_OPTIONS}
    results = _operations().attention(q, k, v, **own)
    return results[0] if isinstance(results, (list, tuple)) else results


def _from_first_key(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, **options: Any) -> Any:
    """Causal attention in which the first query, and not the last, is level with its key."""
    length = min(q.shape[2], k.shape[2])
    if q.shape[2] == k.shape[2]:
        return differentiable_attention(q, k, v, causal=True, **options)
    square = _from_first_key(q[:, :, :length], k[:, :, :length], v[:, :, :length], **options)
    if q.shape[2] == length:
        return square
    return torch.cat([square, differentiable_attention(q[:, :, length:], k, v, **options)], 2)


def _in_four_axes(x: torch.Tensor, batch: tuple[int, ...], heads: int | None = None) -> Any:
    """The axes before the heads become one."""
    if x.ndim == 4 and x.shape[:1] == batch and heads in (None, x.shape[1]):
        return x
    x = x[(None,) * max(3 - x.ndim, 0)]
    last = x.shape[-3] if heads is None else heads, *x.shape[-2:]
    if math.prod(x.shape[:-3]) == 1:  # Repeating it needs no copy.
        return x.reshape(x.shape[-3:]).expand(math.prod(batch), *last)
    return x.expand(*batch, *last).reshape(math.prod(batch), *last)


def _padded(x: torch.Tensor) -> torch.Tensor:
    missing = -x.shape[-1] % _WIDTH_STEP
    return functional.pad(x, (0, missing)) if missing else x


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    unordered: bool = False,
) -> Any:
    """As PyTorch's function of that name. It refuses dropout, and a mask that needs a gradient.

    `unordered` is that of `kiln.ops.attention_backward`.
    """
    if dropout_p != 0:
        raise ArgumentError(f"attention has no dropout; give a dropout_p of 0, not {dropout_p}")
    if is_causal and attn_mask is not None:
        raise ArgumentError("attention takes is_causal or attn_mask, and not both")
    operands = [query, key, value]
    if any(x.ndim < 2 for x in operands):
        raise ArgumentError("attention takes a query, a key and a value of [..., length, width]")
    if query.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(query.device.type):
        narrow = torch.get_autocast_dtype(query.device.type)
        operands = [x.to(narrow) if x.dtype in _FLOATS else x for x in operands]
    batch = tuple(query.shape[:-3])
    if any(x.shape[:-3] != batch for x in operands):
        batch = tuple(torch.broadcast_shapes(*(x.shape[:-3] for x in operands)))
    own, *shared = (x.shape[-3] if x.ndim > 2 else 1 for x in operands)
    heads = max(own, *shared) if own == 1 else own
    if not enable_gqa and any(count not in (1, heads) for count in shared):
        raise ArgumentError(f"{heads} heads can share {max(shared)} only with enable_gqa=True")
    common = math.lcm(*shared)
    operands[1:] = (
        x.repeat_interleave(common // count, -3) if 1 < count < common else x
        for x, count in zip(operands[1:], shared, strict=True)
    )
    q, k, v = (
        _in_four_axes(_padded(x), batch, count)
        for x, count in zip(operands, (heads, common, common), strict=True)
    )
    if query.shape[-1] != key.shape[-1]:
        raise ArgumentError(
            f"the query has a width of {query.shape[-1]}, and the key of {key.shape[-1]}"
        )
    options = {
        "scale": max(query.shape[-1], 1) ** -0.5 if scale is None else scale,
        "unordered": unordered,
    }
    if attn_mask is not None:
        sizes = zip(reversed(attn_mask.shape[:-3]), reversed(batch), strict=False)
        if attn_mask.ndim > len(batch) + 3 or any(own not in (1, size) for own, size in sizes):
            raise ArgumentError(
                f"a mask of {list(attn_mask.shape)} does not broadcast to the batch {list(batch)}"
            )
        name = "mask" if attn_mask.dtype == torch.bool else "bias"
        options[name] = _in_four_axes(attn_mask, batch)
    result = (_from_first_key if is_causal else differentiable_attention)(q, k, v, **options)
    rank = max(x.ndim for x in operands)
    if rank == 4 and v.shape[3] == value.shape[-1]:
        return result
    return result[..., : value.shape[-1]].reshape(
        (*batch, heads, q.shape[2], value.shape[-1])[-rank:]
    )
