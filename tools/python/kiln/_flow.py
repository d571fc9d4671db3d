"""What a rewritten function calls in place of Python's control flow: its loops and its jumps.

On host values each does what Python does. On device values it appends a branch or a loop.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _native, _rewrite
from ._branches import Body, Dead, ItemBody, LibraryLoop, branch, in_block
from ._branches import and_ as and_
from ._branches import assert_ as assert_
from ._branches import choose as choose
from ._branches import if_ as if_
from ._branches import is_ as is_
from ._branches import not_ as not_
from ._branches import or_ as or_
from ._branches import raised as raised
from ._branches import target as target
from ._branches import truth as truth
from ._branches import with_ as with_
from ._calls import callee as callee
from ._errors import Error
from ._expansion import Block, CarriedTypes, Expansion, current, fail
from ._slots import Slot, is_device

# Each iteration of a host's loop after a device's `break` costs a branch.
_MOST_GUARDED_ITERATIONS = 4096


class _Jump(BaseException):
    """A jump that the host takes."""

    def __init__(self, target: object, value: object = None) -> None:
        self.target, self.value = target, value


@dataclass(eq=False)
class _Loop:
    # Whether the device has its own `break` and `continue` for it.
    is_native: bool
    block: Block
    broke: Slot
    # Whether any path gets to one of its `break` statements, and to a `continue`.
    reaches_break: bool = False
    reaches_continue: bool = False


def _end_path() -> bool:
    """For a jump. It gives whether any path gets to it."""
    expansion = current()
    is_reached, expansion.is_reached = expansion.is_reached, False
    return is_reached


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
        # The line at which some path returns None.
        self._gives_none: str | None = None

    slot = Slot

    def run(self, body: Body) -> Any:
        """Gives the function's result."""
        expansion = current()
        is_reached, expansion.is_reached = expansion.is_reached, True
        try:
            body()
            if self._has_result and (expansion.is_reached or self._gives_none):
                raise Error(
                    f"{self._gives_none or _native._line()}: this function returns a value on one "
                    "of the device's paths and None on another; return a value on each, perhaps "
                    "in a tuple with a bool"
                )
        except _Jump as jump:
            return jump.value
        finally:
            expansion.is_reached = is_reached
        return self._result.value if self._has_result else None

    def rest(self, body: Body) -> None:
        """The statements after one that may jump."""
        branch(not_(self._stopped.value), body)

    def _stop(self) -> NoReturn:
        self._stopped.value = self._has_stopped = True
        raise Dead

    def return_(self, value: Any) -> NoReturn:
        """A `return` statement."""
        if current().block is self._block:
            raise _Jump(self, value)
        if _end_path() and value is None:
            self._gives_none = _native._line()
        if self._is_kernel and value is not None:
            raise fail("a kernel returns no value; write it to an Out instead")
        if self._is_kernel:
            _native.scope()._return()
            raise Dead
        if value is not None:
            self._result.value, self._has_result = value, True
        self._returned.value = self._stopped.value = self._has_stopped = True
        if any(loop.is_native for loop in self._loops):
            _native.scope()._break()
        raise Dead

    def break_(self) -> NoReturn:
        """A `break` statement."""
        loop = self._loops[-1]
        loop.broke.value = True
        loop.reaches_break |= _end_path()
        self._leave_iteration(loop, _native.scope()._break)

    def continue_(self) -> NoReturn:
        """A `continue` statement."""
        loop = self._loops[-1]
        loop.reaches_continue |= _end_path()
        self._leave_iteration(loop, _native.scope()._continue)

    def _leave_iteration(self, loop: _Loop, jump_on_device: Body) -> NoReturn:
        if loop.is_native:
            jump_on_device()
            raise Dead
        if current().block is loop.block:
            raise _Jump(loop)
        self._stop()

    def _loop(
        self, is_native: bool, iterate: Callable[[_Loop], None], otherwise: Body | None
    ) -> None:
        current().block.prepare_inner()
        loop = _Loop(is_native, current().block, Slot("a break", False))
        self._loops.append(loop)
        try:
            iterate(loop)
        finally:
            self._loops.pop()
        if self._has_stopped:
            self._stopped.value = self._returned.value
        if otherwise:
            branch(not_(self._has_left(loop)), otherwise)
        current().is_reached |= loop.reaches_break

    def _has_left(self, loop: _Loop) -> Any:
        return loop.broke.value | self._returned.value

    def _flagged_iteration(self, loop: _Loop, body: Body) -> None:
        try:
            branch(not_(self._has_left(loop)), body)
        except _Jump as jump:
            if jump.target is not loop:
                raise
        current().is_reached |= loop.reaches_continue
        loop.reaches_continue = False
        if self._has_stopped:
            self._stopped.value = self._returned.value

    def _native_iteration(self, body: Body) -> None:
        body()
        if self._has_stopped:  # A return in an inner loop has left only that.
            branch(self._returned.value, _native.scope()._break)

    def for_(self, items: Any, body: ItemBody, otherwise: Body | None = None) -> None:
        """A `for` statement."""

        def repeated(function: Callable[..., None], *arguments: Any) -> None:
            in_block(functools.partial(function, *arguments), repeats=True)

        def on_device(loop: _Loop) -> None:
            is_reached = current().is_reached
            items._expand(lambda i: repeated(self._native_iteration, lambda: body(i)))
            current().is_reached = is_reached

        def by_library(loop: _Loop) -> None:
            is_reached = current().is_reached
            items.expand(lambda item: repeated(self._flagged_iteration, loop, lambda: body(item)))
            current().is_reached = is_reached

        def on_host(loop: _Loop) -> None:
            guarded = 0
            for item in items:
                self._flagged_iteration(loop, functools.partial(body, item))
                if (has_left := self._has_left(loop)) is True:
                    break
                guarded += is_device(has_left)
                if guarded > _MOST_GUARDED_ITERATIONS:
                    raise fail("this long loop is unrolled, yet the device ends it; use s.range")

        is_native = isinstance(items, _native.Range)
        iterate = (
            on_device if is_native else by_library if isinstance(items, LibraryLoop) else on_host
        )
        self._loop(is_native, iterate, otherwise)

    def while_(self, test: Body, body: Body, otherwise: Body | None = None) -> None:
        """A `while` statement. It is the host's until the device has a say in when it ends."""
        expansion = current()
        key = expansion.key("while")

        def on_device(loop: _Loop) -> None:
            loop.is_native = True
            is_reached, is_endless = expansion.is_reached, False

            def expand_test() -> Any:
                nonlocal is_endless
                goes_on = in_block(test)
                is_endless = goes_on is True
                return goes_on

            expand = functools.partial(in_block, lambda: self._native_iteration(body))
            in_block(_native.scope()._while, expand_test, expand, repeats=True)
            expansion.is_reached = is_reached and not is_endless

        def on_host(loop: _Loop) -> None:
            while (goes_on := and_(not_(self._has_left(loop)), test)) is True:
                self._flagged_iteration(loop, body)
            if is_device(goes_on):
                expansion.findings.device_loops.add(key)
                expansion.must_repeat = True
                on_device(loop)

        is_native = key in expansion.findings.device_loops
        self._loop(is_native, on_device if is_native else on_host, otherwise)


def call_back(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a user's function for the library."""
    return in_block(callee(function), *arguments, repeats=True)


def expand_function(function: Any, carried: CarriedTypes, arguments: Sequence[Any]) -> Any:
    """One expansion of a function that an operation fuses."""
    return Expansion(carried).run(lambda: callee(function)(*arguments))


def expand_kernel(function: Any, carried: CarriedTypes, arguments: Sequence[Any]) -> None:
    """One expansion of a kernel, with an argument for each parameter after its scope."""
    code = function.__code__
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    positional = code.co_argcount - 1
    keywords = dict(zip(names, arguments[positional:], strict=True))
    expansion = Expansion(carried)
    expansion.awaits_kernel = True
    own = _rewrite.rewritten(function)
    if expansion.run(lambda: own(_native.scope(), *arguments[:positional], **keywords)) is not None:
        raise fail(f"{function.__name__} returns a value; a kernel writes to an Out instead")
