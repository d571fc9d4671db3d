"""What a rewritten function calls in place of Python's control flow.

On host values each does what Python does. On device values it appends a branch or a loop.
"""

import builtins
import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _native, _rewrite
from ._keys import is_library
from ._native import Value
from ._slots import Block, Expansion, Lessons, Slot, current, fail, is_device

Body = Callable[[], Any]
Lap = Callable[[Any], None]
_Memory = _native.Buffer | _native.FixedArray | _native.View

# Each lap of a host's loop after a device's `break` costs a branch.
_MOST_GUARDED_LAPS = 4096


class _Dead(BaseException):
    """The device has jumped, so the rest of the current block is not expanded."""


class _Jump(BaseException):
    """A jump that the host takes."""

    def __init__(self, target: object, value: object = None) -> None:
        self.target, self.value = target, value


class Walk:
    """A loop or a step that the tile library expands, for a `for` or a `with` statement."""

    def __init__(self, expand: Callable[[Lap], None]) -> None:
        self.expand = expand

    def __iter__(self) -> Any:
        raise fail("a pipeline's loop must be a for statement")

    def __enter__(self) -> Any:
        raise fail("a pipeline's step must be a with statement in a kernel or its helpers")

    def __exit__(self, *exception: object) -> None:
        pass


def _in_block(body: Callable[..., Any], *arguments: Any, **kind: Any) -> Any:
    expansion = current()
    outer = expansion.block
    block = expansion.block = Block(outer, **kind)
    try:
        return body(*arguments)
    except _Dead:
        return None
    finally:
        block.is_open = False
        expansion.block = outer


def truth(value: Any) -> Any:
    """A device's bool for a device value, and else Python's."""
    if not is_device(value):
        return bool(value)
    return value if value.dtype == _native.boolean else value != 0


def if_(test: Any, then: Body, otherwise: Body | None = None) -> None:
    """An `if` statement."""
    test = truth(test)
    if not is_device(test):
        if side := then if test else otherwise:
            side()
        return
    if not isinstance(test, Value):
        raise fail("a tile cannot decide a branch; use kiln.select, or .item() of a reduced tile")
    expand = functools.partial(_in_block, branch=object())
    _native.scope()._if(test, lambda: expand(then), otherwise and (lambda: expand(otherwise)))


def choose(test: Any, then: Body, otherwise: Body) -> Any:
    """A conditional expression. For a tile or a vector, both sides are computed."""
    test = truth(test)
    if not is_device(test):
        return then() if test else otherwise()
    if not isinstance(test, Value) or test.vector_size > 1:
        return _native.select(test, then(), otherwise())
    result = Slot("the conditional expression")
    if_(test, lambda: result.assign(then()), lambda: result.assign(otherwise()))
    return result.value


def not_(value: Any) -> Any:
    """`not value`."""
    return ~truth(value) if is_device(value) else not value


def _joined(is_and: bool, left: Any, right: Body) -> Any:
    if not is_device(left) or left.dtype != _native.boolean:
        return choose(left, right, lambda: left) if is_and else choose(left, lambda: left, right)
    if not isinstance(left, Value) or left.vector_size > 1:
        return left & right() if is_and else left | right()
    return _native.scope()._short_circuit(is_and, left, lambda: _in_block(right))


and_ = functools.partial(_joined, True)
or_ = functools.partial(_joined, False)


def assert_(test: Any, message: Body) -> None:
    """An `assert` statement. On a device value, it is a fault if it fails."""
    if is_device(test):
        _native.scope()._assert(truth(test), str(message()))
    elif not test:
        raise AssertionError(message())


def with_(manager: Any, body: Lap) -> None:
    """A `with` statement."""
    if isinstance(manager, Walk):
        manager.expand(lambda item: _in_block(body, item, repeats=True))
        return
    with manager as item:
        body(item)


@dataclass(eq=False)
class _Loop:
    # Whether the device has its own `break` and `continue` for it.
    is_native: bool
    block: Block
    broke: Slot


class Frame:
    """One call of a rewritten function.

    A jump out of a host's loop or a helper, under a device's branch, has no instruction. It sets
    `stopped`, and each statement that it skips is under a branch on that.
    """

    def __init__(self) -> None:
        self._block = current().block
        self._is_kernel = current().awaits_kernel
        current().awaits_kernel = False
        self._loops: list[_Loop] = []
        self._stopped = Slot("a jump", False)
        self._returned = Slot("a return", False)
        self._result = Slot("the function's result")
        self._has_stopped = self._has_result = False

    slot = Slot

    def run(self, body: Body) -> Any:
        """Gives the function's result."""
        try:
            body()
        except _Jump as jump:
            return jump.value
        return self._result.value if self._has_result else None

    def rest(self, body: Body) -> None:
        """The statements after one that may jump."""
        if_(not_(self._stopped.value), body)

    def _stop(self) -> NoReturn:
        self._stopped.value = self._has_stopped = True
        raise _Dead

    def return_(self, value: Any) -> NoReturn:
        """A `return` statement."""
        if current().block is self._block:
            raise _Jump(self, value)
        if self._is_kernel and value is not None:
            raise fail("a kernel returns no value; write it to an Out instead")
        if self._is_kernel:
            _native.scope()._return()
            raise _Dead
        if value is not None:
            self._result.value, self._has_result = value, True
        self._returned.value = self._stopped.value = self._has_stopped = True
        if any(loop.is_native for loop in self._loops):
            _native.scope()._break()
        raise _Dead

    def break_(self) -> NoReturn:
        """A `break` statement."""
        loop = self._loops[-1]
        loop.broke.value = True
        self._leave_lap(loop, _native.scope()._break)

    def continue_(self) -> NoReturn:
        """A `continue` statement."""
        self._leave_lap(self._loops[-1], _native.scope()._continue)

    def _leave_lap(self, loop: _Loop, jump_on_device: Body) -> NoReturn:
        if loop.is_native:
            jump_on_device()
            raise _Dead
        if current().block is loop.block:
            raise _Jump(loop)
        self._stop()

    def _loop(self, is_native: bool, laps: Callable[[_Loop], None], otherwise: Body | None) -> None:
        loop = _Loop(is_native, current().block, Slot("a break", False))
        self._loops.append(loop)
        try:
            laps(loop)
        finally:
            self._loops.pop()
        if self._has_stopped:
            self._stopped.value = self._returned.value
        if otherwise:
            if_(not_(self._has_left(loop)), otherwise)

    def _has_left(self, loop: _Loop) -> Any:
        return loop.broke.value | self._returned.value

    def _flagged_lap(self, loop: _Loop, body: Body) -> None:
        try:
            if_(not_(self._has_left(loop)), body)
        except _Jump as jump:
            if jump.target is not loop:
                raise
        if self._has_stopped:
            self._stopped.value = self._returned.value

    def _native_lap(self, body: Body) -> None:
        body()
        if self._has_stopped:  # A return in an inner loop has left only that.
            if_(self._returned.value, _native.scope()._break)

    def for_(self, items: Any, body: Lap, otherwise: Body | None = None) -> None:
        """A `for` statement."""

        def on_device(loop: _Loop) -> None:
            items._expand(lambda i: _in_block(self._native_lap, lambda: body(i), repeats=True))

        def by_library(loop: _Loop) -> None:
            lap = functools.partial(_in_block, self._flagged_lap, loop, repeats=True)
            items.expand(lambda item: lap(lambda: body(item)))

        def on_host(loop: _Loop) -> None:
            guarded = 0
            for item in items:
                self._flagged_lap(loop, functools.partial(body, item))
                if (has_left := self._has_left(loop)) is True:
                    break
                guarded += is_device(has_left)
                if guarded > _MOST_GUARDED_LAPS:
                    raise fail("this long loop is unrolled, yet the device ends it; use s.range")

        is_native = isinstance(items, _native.Range)
        laps = on_device if is_native else by_library if isinstance(items, Walk) else on_host
        self._loop(is_native, laps, otherwise)

    def while_(self, test: Body, body: Body, otherwise: Body | None = None) -> None:
        """A `while` statement. It is the host's until the device has a say in when it ends."""
        expansion = current()
        key = expansion.key("while")

        def on_device(loop: _Loop) -> None:
            loop.is_native = True
            expand = functools.partial(_in_block, self._native_lap, body)
            _in_block(_native.scope()._while, lambda: _in_block(test), expand, repeats=True)

        def on_host(loop: _Loop) -> None:
            while (goes_on := and_(not_(self._has_left(loop)), test)) is True:
                self._flagged_lap(loop, body)
            if is_device(goes_on):
                expansion.notes.device_loops.add(key)
                expansion.has_learnt = True
                on_device(loop)

        is_native = key in expansion.notes.device_loops
        self._loop(is_native, on_device if is_native else on_host, otherwise)


class _Unchanging:
    """Stands in for a host's object under a device's branch or loop, which cannot change it."""

    def __init__(self, own: Any) -> None:
        vars(self)["_own"] = own

    def __getitem__(self, key: Any) -> Any:
        return self._own[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (isinstance(self._own, dict) and key not in self._own) or self[key] is not value:
            self._refuse()

    def __setattr__(self, name: str, value: Any) -> None:
        if getattr(self._own, name, self) is not value:
            self._refuse()

    def _refuse(self) -> NoReturn:
        raise fail(
            f"the host's {type(self._own).__name__} cannot change under a device's branch or loop; "
            "assign a plain name, or keep the values in s.local or in a list of kiln.Var"
        )


def target(root: Slot, value: Any) -> Any:
    """The object of an assignment to an item or an attribute, which was reached from `root`."""
    is_memory = isinstance(value, _Memory | _native.StridedTile)
    return value if is_memory or root.is_local() else _Unchanging(value)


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
    return sized.len() if isinstance(sized, _Memory) else len(sized)


_BUILT_INS: dict[int, Callable[..., Any]] = {
    id(builtins.min): _extreme(min, _native.min),
    id(builtins.max): _extreme(max, _native.max),
    id(builtins.range): _range,
    id(builtins.len): _len,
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


def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a user's function for the library."""
    return _in_block(callee(function), *arguments, repeats=True)


def expand_function(function: Any, lessons: Lessons, arguments: Sequence[Any]) -> Any:
    """One expansion of a function that an operation fuses."""
    return Expansion(lessons).run(lambda: callee(function)(*arguments))


def expand_kernel(function: Any, lessons: Lessons, arguments: Sequence[Any]) -> None:
    """One expansion of a kernel, with an argument for each parameter after its scope."""
    code = function.__code__
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    positional = code.co_argcount - 1
    keywords = dict(zip(names, arguments[positional:], strict=True))
    expansion = Expansion(lessons)
    expansion.awaits_kernel = True
    own = _rewrite.rewritten(function)
    if expansion.run(lambda: own(_native.scope(), *arguments[:positional], **keywords)) is not None:
        raise fail(f"{function.__name__} returns a value; a kernel writes to an Out instead")
