"""Kiln's operations and a user's kernels as `torch.library` operators.

`kiln.torch.matmul` is `torch.ops.kiln.matmul`, and so on for each operation. They work under
`torch.compile`. Give one a backward pass with its `register_autograd`.
"""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native, ops
from ._attention import differentiable_attention as differentiable_attention
from ._attention import scaled_dot_product_attention as scaled_dot_product_attention
from ._errors import Error
from ._libraries import NAMES, dtype_of
from ._native import OptionType

_SCHEMA_TYPES = {
    OptionType.FLAG: "bool?",
    OptionType.INTEGER: "int?",
    OptionType.NUMBER: "float?",
    OptionType.INTEGERS: "int[1]?",
    OptionType.DTYPE: "ScalarType?",
    OptionType.WORD: "str?",
    OptionType.TEXT: "str?",
    OptionType.TENSOR: "Tensor?",
    OptionType.TENSORS: "Tensor[]?",
    OptionType.FUNCTION: "str?",  # The text of a traced function.
}


def _dense_strides(shape: Sequence[Any], like: Sequence[int]) -> list[Any]:
    """For a tensor with no gaps, whose axes lie in the order of the strides `like`."""
    strides: list[Any] = [1] * len(shape)
    step = 1
    for axis in sorted(range(len(shape) - 1, -1, -1), key=like.__getitem__):
        strides[axis], step = step, step * torch.sym_max(shape[axis], 1)
    return strides


def _hint(size: Any) -> int:
    """A symbolic size's value in the call that is being traced. It adds no guard."""
    if isinstance(size, int):
        return size
    # One that depends on data has none. Any number serves that no other size is likely to have.
    return 7919 + 2 * (hash(str(size)) % 9973) if size.node.hint is None else int(size.node.hint)


class _Inference:
    """Applies an operation's `infer`, which takes only numbers, to sizes that may be symbolic.

    A size stays symbolic if changing it changes only those sizes of the result that equal it. Any
    other is fixed, so that PyTorch compiles again when it changes.
    """

    def __init__(
        self, infer: Callable[..., list[_native.Tensor]], arguments: Sequence[Any]
    ) -> None:
        self._infer, self._arguments = infer, arguments

    def _with_sizes(self, replaced: dict[int, int]) -> list[_native.Tensor]:
        def placeholder(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                return [placeholder(each) for each in x] if isinstance(x, list) else x
            shape = [n if isinstance(n, int) else replaced.get(_hint(n), _hint(n)) for n in x.shape]
            strides = [_hint(stride) for stride in x.stride()]
            own = _dense_strides(shape, strides) if replaced else strides
            return _native._strided_placeholder(shape, own, dtype_of(x.dtype))

        return self._infer(*map(placeholder, self._arguments))

    def _axes_that_copy(self, size: int, position: int, shape: Sequence[int]) -> list[int] | None:
        """None unless the result's other axes do not depend on that size."""
        others = size + 1, 2 * size + 5
        try:
            shapes = [self._with_sizes({size: other})[position].shape for other in others]
        except Error:
            return None
        seen = list(zip(shape, *shapes, strict=True))
        axes = [axis for axis, sizes in enumerate(seen) if len(set(sizes)) > 1]
        return axes if all(seen[axis] == (size, *others) for axis in axes) else None

    def results(self) -> list[torch.Tensor]:
        """New tensors like the operation's."""
        return [self._result(*each) for each in enumerate(self._with_sizes({}))]

    def _result(self, position: int, like: _native.Tensor) -> torch.Tensor:
        shape: list[Any] = list(like.shape)
        tensors = [
            x for x in torch.utils._pytree.tree_leaves(self._arguments) if torch.is_tensor(x)
        ]
        symbols = [n for x in tensors for n in x.shape if not isinstance(n, int)]
        for size in {_hint(symbol) for symbol in symbols}:
            first, *others = (symbol for symbol in symbols if _hint(symbol) == size)
            axes = self._axes_that_copy(size, position, like.shape)
            for other in others if axes is not None else [size, *others]:
                torch._check(first == other)
            for axis in axes or ():
                shape[axis] = first
        dtype = getattr(torch, NAMES[like.dtype])
        return tensors[0].new_empty_strided(shape, _dense_strides(shape, like.strides), dtype=dtype)


def _define(operation: ops.Operation) -> Any:
    count = 1 if operation.takes_a_list else operation.operand_count
    required = operation.operand_count - operation.optional_operands
    options = [each for each in operation.options if each.name != "accumulate"]  # It needs `out`.
    parameters = [f"Tensor x{i}" if i < required else f"Tensor? x{i}=None" for i in range(count)]
    parameters = ["Tensor[] tensors"] if operation.takes_a_list else parameters
    updated = [each.name for each in options if each.is_updated]
    for each in options:
        kind = f"Tensor({each.name}!)?" if each.is_updated else _SCHEMA_TYPES[each.type]
        parameters.append(f"{kind} {each.name}=None")
    names = [*(each.name for each in options), "strategy"]

    def calling(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given: function(
            *given[:count], **dict(zip(names, given[count:], strict=False))
        )

    is_single = operation.result_count == 1

    def run(*given: Any) -> Any:
        results = calling(operation)(*given)
        return results if is_single else list(results) if isinstance(results, tuple) else [results]

    def fake(*given: Any) -> Any:
        results = _Inference(calling(operation.infer), given).results()
        return results[0] if is_single else results

    returned = "Tensor" if is_single else "Tensor[]"
    own = torch.library.custom_op(
        f"kiln::{operation.name}",
        run,
        mutates_args=updated,
        schema=f"({', '.join(parameters)}, str? strategy=None) -> {returned}",
    )
    own.register_fake(fake)
    own.__doc__ = operation.__doc__
    return own


def operator(name: str, infer: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Makes the operator "namespace::name" of a function that launches kernels.

    The function's parameters are annotated as for `torch.library.custom_op`. Its last is `out`, a
    tensor or a tuple of them, which `infer` makes from the others. So `infer` gives the shapes to
    `torch.compile`.
    """

    def define(function: Callable[..., None]) -> Any:
        signature = inspect.signature(function, eval_str=True)
        *inputs, out = signature.parameters.values()
        if out.name != "out":
            raise TypeError(f"the last parameter of {function.__name__} must be out")

        def complete(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
            """PyTorch leaves out the last arguments if they are the defaults."""
            return *args, *(kwargs.get(each.name, each.default) for each in inputs[len(args) :])

        def run(*args: Any, **kwargs: Any) -> Any:
            given = complete(args, kwargs)
            results = infer(*given)
            function(**{each.name: x for each, x in zip(inputs, given, strict=True)}, out=results)
            return results

        is_several = typing.get_origin(out.annotation) is tuple
        returned = out.annotation if is_several else torch.Tensor
        run.__signature__ = inspect.Signature(inputs, return_annotation=returned)  # type: ignore[attr-defined]
        own = torch.library.custom_op(name, run, mutates_args=())
        own.register_fake(lambda *args, **kwargs: infer(*complete(args, kwargs)))
        return own

    return define


# They are not the module's globals, since some have the names of built-in functions.
_operators = {name: _define(getattr(ops, name)) for name in _native._operation_names()}


def __getattr__(name: str) -> Any:
    if name not in _operators:
        if name not in _native._operation_names():
            raise AttributeError(f"kiln.torch has no {name}; it has {', '.join(_operators)}")
        _operators[name] = _define(getattr(ops, name))
    return _operators[name]
