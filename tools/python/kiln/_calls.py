"""What a call in a kernel calls: a rewritten helper, or a built-in that takes device values."""

import builtins
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from . import _native, _rewrite
from ._expansion import fail
from ._keys import is_library, user_file
from ._slots import is_device

Memory = _native.Buffer | _native.FixedArray | _native.View


def _extreme(on_host: Callable[..., Any], on_device: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **keywords: Any) -> Any:
        every = list(values[0]) if len(values) == 1 else values
        if keywords or not any(map(is_device, every)):
            return on_host(every, **keywords)
        return functools.reduce(on_device, every)

    return extreme


def _range(*bounds: Any) -> Any:
    return _native.scope().range(*bounds) if any(map(is_device, bounds)) else range(*bounds)


def _len(*given: Any) -> Any:
    (sized,) = given
    return sized.len() if isinstance(sized, Memory) else len(sized)


def _round(number: Any, ndigits: int | None = None) -> Any:
    if not is_device(number):
        return round(number, ndigits)
    if ndigits is not None:
        raise fail("round takes no digits on the device; scale the value, and round that")
    return _native.round_even(number) if number.dtype.is_float else number


def _divmod(a: Any, b: Any) -> Any:
    return (a // b, a % b) if is_device(a) or is_device(b) else divmod(a, b)


def _map(function: Any, *items: Any, **keywords: Any) -> Any:
    return map(callee(function), *items, **keywords)


_BUILT_INS: dict[int, Callable[..., Any]] = {
    id(builtins.min): _extreme(min, _native.min),
    id(builtins.max): _extreme(max, _native.max),
    id(builtins.range): _range,
    id(builtins.len): _len,
    id(builtins.round): _round,
    id(builtins.divmod): _divmod,
    id(builtins.map): _map,
}


def callee(function: Any) -> Any:
    """What a call in a kernel calls. A user's helper is rewritten too, if it can be."""
    match function:
        case types.FunctionType() if not is_library(function.__globals__.get("__name__")):
            try:
                return _rewrite.rewritten(function)
            except _rewrite.Unsuitable:  # It still works if the host decides its branches.
                return function
        case types.MethodType():
            return types.MethodType(callee(function.__func__), function.__self__)
        case functools.partial():
            return functools.partial(callee(function.func), *function.args, **function.keywords)
        case _native._Kernel():
            return callee(function.function)  # type: ignore[attr-defined]
    if isinstance(vars(type(function)).get("__call__"), types.FunctionType):
        return callee(function.__call__)
    return _BUILT_INS.get(id(function), function)


def explain_host_use(host_type: str) -> str:
    """Why the running code cannot have a device value as a bool, an int or a float."""
    cause = "a device value is used as a host one, but has no number until the kernel runs"
    if host_type != "bool":
        return f"{cause}; use Kiln's functions on it, or make it a constant parameter"
    frame = sys._getframe(1)
    while frame.f_back and not user_file(frame.f_code):
        frame = frame.f_back
    code = frame.f_code
    match _rewrite.outcome(code):
        case _rewrite.Unsuitable() as reason:
            return (
                f"{code.co_name} cannot branch on a device value, since Kiln cannot rewrite it: "
                f"{reason.msg}"
            )
        case known if known != code:
            return (
                f"{code.co_name} cannot branch on a device value, since Kiln rewrites only what "
                "a kernel calls, and not constructors, operators or callbacks; use kiln.select, "
                "or branch in a function that the kernel calls directly"
            )
    return f"{cause}; test it in an if statement or a conditional expression, or join with & and |"
