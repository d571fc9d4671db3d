"""An operation's signature, docstring and type stub, from its table of options."""

import inspect
from typing import NamedTuple

from . import _native
from ._native import OptionType
from ._native import _Operation as Operation

_TYPES = {
    OptionType.FLAG: "bool",
    OptionType.INTEGER: "int",
    OptionType.NUMBER: "float",
    OptionType.INTEGERS: "int | Sequence[int]",
    OptionType.DTYPE: "object",
    OptionType.TEXT: "str",
    OptionType.TENSOR: "Any",
    OptionType.TENSORS: "Sequence[Any]",
    OptionType.FUNCTION: "Callable[..., Any]",
}


class Keyword(NamedTuple):
    """Leaving it out is the same as giving None."""

    name: str
    annotation: str
    summary: str


def _some_strategies(operation: Operation) -> str:
    shown, hidden = operation.strategies[:4], len(operation.strategies[4:])
    more = f", and {hidden} more in `kiln.ops.{operation.name}.strategies`" if hidden else ""
    return ", ".join(shown) + more


def keywords(operation: Operation) -> list[Keyword]:
    """Its options, and then those that any operation may have."""
    found = [
        Keyword(each.name, _TYPES.get(each.type) or f"Literal{each.words}", each.summary)
        for each in operation.options
    ]
    if operation.fuses_read:
        summary = "Computes each element from those of the first operand, which may be a tuple"
        found.append(Keyword("read", "Callable[..., Any]", summary))
    if operation.fuses_write:
        summary = "Computes what is stored from each result and the elements of the extras"
        found.append(Keyword("write", "Callable[..., Any]", summary))
        found.append(Keyword("extras", "Sequence[Any]", "Tensors or numbers for `write`"))
    return [
        *found,
        Keyword("out", "Any", "The tensor to write to, or a tuple of them"),
        Keyword("strategy", "str", f"How to run it: {_some_strategies(operation)}"),
    ]


def signature(operation: Operation) -> inspect.Signature:
    """The annotations are text."""
    parameter = inspect.Parameter
    required = operation.operand_count - operation.optional_operands
    operands = [
        parameter(
            "xyz"[i] if operation.operand_count <= 3 else f"x{i}",
            parameter.POSITIONAL_ONLY,
            default=parameter.empty if i < required else None,
            annotation="Any",
        )
        for i in range(min(operation.operand_count, max(required, 8)))
    ]
    named = [
        parameter(name, parameter.KEYWORD_ONLY, default=None, annotation=f"{kind} | None")
        for name, kind, _ in keywords(operation)
    ]
    return inspect.Signature(operands + named, return_annotation="Any")


def docstring(operation: Operation) -> str:
    """Its summary, the form of a call, and a line for each keyword."""
    every = signature(operation).parameters.values()
    operands = [each.name for each in every if each.default is each.empty]
    usage = f"    kiln.ops.{operation.name}({', '.join([*operands, 'keyword=value', '...'])})"
    lines = [f"{name}: {summary}" for name, _, summary in keywords(operation)]
    return f"Gives {operation.summary}.\n\n{usage}\n\n" + "\n".join(lines)


def _stub(operation: Operation) -> str:
    own = signature(operation)
    listed = [
        f"{each.name}: {each.annotation}{'' if each.default is each.empty else ' = None'}"
        for each in own.parameters.values()
    ]
    listed.insert(len(listed) - len(keywords(operation)), "/, *")
    doc = " " * 8 + repr(docstring(operation))
    return (
        f"class _{operation.name}(Operation):\n"
        f"    def __call__(self, {', '.join(listed)}) -> Any:  # type: ignore[override]\n{doc}\n\n"
        f"{operation.name}: _{operation.name}\n"
    )


_HEAD = """from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _native

class Operation(_native._Operation):
    def infer(self, *operands: Any, **options: Any) -> list[_native.Tensor]: ...

def map(function: Any, *operands: Any, out: Any = None, strategy: str | None = None) -> Any: ...
"""


def stubs() -> str:
    """The text of ops.pyi."""
    return "\n".join([_HEAD, *(_stub(Operation(name)) for name in _native._operation_names())])
