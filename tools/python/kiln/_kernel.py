"""`@kiln.kernel`."""

import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, NoReturn, overload

from . import _native, _rewrite
from ._native import Value

Role = _native._Role

# As annotations of a kernel's parameters, these ask for a run-time argument of that kind.
Float = Annotated[Value, Role.FLOAT]
Int = Annotated[Value, Role.INT]
Bool = Annotated[Value, Role.BOOL]
Number = Annotated[Value, Role.NUMBER]

_ROLES: dict[object, Role] = {
    _native.In: Role.IN,
    _native.Out: Role.OUT,
    _native.Divisor: Role.DIVISOR,
    Value: Role.NUMBER,
}


def _role_of(annotation: object) -> Role:
    """A list of some kind, or an optional one, has the role of that kind."""
    if typing.get_origin(annotation) is Annotated:
        parts = typing.get_args(annotation)
        return next((part for part in parts if isinstance(part, Role)), _role_of(parts[0]))
    roles = [_role_of(part) for part in typing.get_args(annotation)]
    own = _ROLES.get(annotation, Role.CONSTANT) if isinstance(annotation, type) else Role.CONSTANT
    return next((role for role in roles if role != Role.CONSTANT), own)


def _place(function: types.FunctionType) -> str:
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


class Kernel(_native._Kernel):
    """A function that runs on a device: `kernel[grid](arguments)` launches it.

    The grid is a `Grid`, or the cubes along one to three axes.
    """

    def __init__(self, function: Any, *, checked: bool = True, strict: bool = False) -> None:
        if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
            raise TypeError(f"a kernel is made from a def, and not from {function!r}")
        _rewrite.rewritten(function)  # Its source may change later.
        signature = inspect.signature(function, follow_wrapped=False, eval_str=True)
        every = list(signature.parameters.values())
        self.parameters = every[1:]
        self.roles = [_role_of(each.annotation) for each in self.parameters]
        if not every or _role_of(every[0].annotation) != Role.CONSTANT:
            raise TypeError(f"{_place(function)}: a kernel's first parameter is its scope; add s")
        if function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise TypeError(f"{_place(function)}: a kernel has no * or ** parameter; take a list")
        listed = [
            (each.name, role, *([] if each.default is each.empty else [each.default]))
            for each, role in zip(self.parameters, self.roles, strict=True)
        ]
        super().__init__(function.__name__, function, listed, checked, strict)
        self.function = function
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"a launch needs a grid; write {self.__name__}[grid](...)")

    def __repr__(self) -> str:
        return f"<kiln.Kernel {self.__name__}>"


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(*, checked: bool = True, strict: bool = False) -> Callable[[Any], Kernel]: ...
def kernel(function: Any = None, /, *, checked: bool = True, strict: bool = False) -> Any:
    """Makes a kernel of a function whose first parameter is its `Scope`.

    Parameters annotated `In` or `Out` are tensors, and those annotated `Float`, `Int` or `Bool` are
    run-time numbers. Any other is a constant, and each value of it compiles a variant.

    An access that is out of range is a fault, unless `checked` is false. With `strict`,
    `a * b + c` rounds twice.
    """
    if function is None:
        return lambda given: Kernel(given, checked=checked, strict=strict)
    return Kernel(function, checked=checked, strict=strict)


def refuse_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
    """Says why a launch's arguments do not match the kernel's parameters."""
    signature = inspect.signature(function, follow_wrapped=False)
    cause = "give its arguments after the scope"
    try:
        signature.bind(None, *args, **kwargs)
    except TypeError as error:
        cause = str(error)
    names = ", ".join(list(signature.parameters)[1:])
    raise TypeError(f"{_native._line()}: {function.__name__} takes {names}: {cause}")


def framed(page: str) -> str:
    """A whole page within a notebook's, whose styles and scripts then stay apart."""
    import html

    return f'<iframe srcdoc="{html.escape(page)}" style="width: 100%; height: 36em"></iframe>'
