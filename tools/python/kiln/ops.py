"""The library's operations, and any that a loaded library has registered.

Each is made from the operation's own table of options. A result is a tensor of the operands'
library.
"""

from typing import Any, NoReturn

from . import _native, _signatures


class Operation(_native._Operation):
    """Call it with its operands, and with its options as keywords."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__name__ = name
        self.__doc__ = _signatures.docstring(self)
        self.__signature__ = _signatures.signature(self)

    def infer(self, *operands: Any, **options: Any) -> list[_native.Tensor]:
        """A placeholder with the dtype, the shape and the strides of each result."""
        return self._infer(*operands, **options)

    def __repr__(self) -> str:
        return f"<kiln.ops.{self.name}>"


def _refuse_keyword(operation: str, keyword: str) -> NoReturn:
    known = ", ".join(each.name for each in _signatures.keywords(Operation(operation)))
    raise TypeError(f"{_native._line()}: {operation} takes no {keyword!r}; it takes {known}")


_map = Operation("map")


def map(function: Any, *operands: Any, out: Any = None, strategy: str | None = None) -> Any:
    """`function` of each element, in one kernel. The operands broadcast, and may be numbers.

    >>> import kiln, numpy
    >>> kiln.ops.map(lambda a, b: a * b + 1, numpy.arange(3, dtype="float32"), 2).tolist()
    [1.0, 3.0, 5.0]
    """
    return _map(operands, read=function, out=out, strategy=strategy)


def __getattr__(name: str) -> Operation:
    if name not in _native._operation_names():
        raise AttributeError(f"kiln.ops has no {name}; it has {', '.join(__dir__())}")
    return globals().setdefault(name, Operation(name))  # type: ignore[no-any-return]


def __dir__() -> list[str]:
    return sorted(["map", *_native._operation_names()])
