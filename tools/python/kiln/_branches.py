"""Python's branches and boolean operators, and the blocks that the device may skip or repeat.

On host values each does what Python does. On device values it appends a branch.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

from . import _native
from ._calls import Memory
from ._errors import Error
from ._expansion import Block, current, fail
from ._native import Value
from ._slots import Conditional, Slot, is_device
from ._snapshot import Snapshot

Body = Callable[[], Any]
ItemBody = Callable[[Any], None]


class Dead(BaseException):
    """The device has jumped, so the rest of the current block is not expanded."""


class LibraryLoop:
    """A loop or a step that the tile library expands, for a `for` or a `with` statement."""

    def __init__(self, expand: Callable[[ItemBody], None]) -> None:
        self.expand = expand

    def __iter__(self) -> Any:
        raise fail("a pipeline's loop must be a for statement")

    def __enter__(self) -> Any:
        raise fail("a pipeline's step must be a with statement in a kernel or its helpers")

    def __exit__(self, *exception: object) -> None:
        pass


def _changed(value: object) -> Error:
    is_name = isinstance(value, types.FunctionType | types.CellType)
    what = "a name outside the kernel" if is_name else f"the host's {type(value).__name__}"
    return fail(
        f"{what} cannot change under a device's branch or loop, whose body the host runs once; "
        "assign a plain name, or keep the values in s.local or in a list of kiln.Var"
    )


def in_block(body: Callable[..., Any], *arguments: Any, **kind: Any) -> Any:
    """Expands code that the device may skip or repeat. It may change only its own objects."""
    expansion = current()
    outer, older = expansion.block, Snapshot([body])
    block = expansion.block = Block(outer, older=older, **kind)
    try:
        result = body(*arguments)
    except Dead:
        result = None
    finally:
        block.is_open = False
        expansion.block = outer
    if (changed := older.changed()) is not None:
        raise _changed(changed)
    return result


def truth(value: Any) -> Any:
    """A device's bool for a device value, and else Python's."""
    if not is_device(value):
        return bool(value)
    return value if value.dtype == _native.boolean else value != 0


def branch(test: Any, then: Body, otherwise: Body | None = None) -> tuple[bool, bool]:
    """Runs one side if the host knows the test, and else expands both.

    It gives whether the end of each side is reached.
    """
    expansion = current()
    ends = [expansion.is_reached] * 2
    if not is_device(test):
        if side := then if test else otherwise:
            side()
        return expansion.is_reached, expansion.is_reached
    if not isinstance(test, Value):
        raise fail("a tile cannot decide a branch; use kiln.select, or .item() of a reduced tile")
    shared = object()
    expansion.block.prepare_inner()

    def expand(position: int, body: Body) -> None:
        expansion.is_reached = ends[position]
        in_block(body, branch=shared)
        ends[position] = expansion.is_reached

    _native.scope()._if(test, lambda: expand(0, then), otherwise and (lambda: expand(1, otherwise)))
    return ends[0], ends[1]


def if_(test: Any, then: Body, otherwise: Body | None = None) -> None:
    """An `if` statement, whose test is what `truth` gave."""
    block, is_hosts = current().block, not is_device(test)
    block.host_branches += is_hosts
    try:
        current().is_reached = any(branch(test, then, otherwise))
    finally:
        block.host_branches -= is_hosts


def choose(test: Any, then: Body, otherwise: Body) -> Any:
    """A conditional expression. For a tile or a vector, both sides are computed."""
    test = truth(test)
    if not is_device(test):
        return then() if test else otherwise()
    if not isinstance(test, Value) or test.vector_size > 1:
        return _native.select(test, then(), otherwise())
    result = Slot("the conditional expression")
    first, second = _Side(result), _Side(result)
    branch(test, lambda: first.give(then()), lambda: second.give(otherwise()))
    if first.numbers and second.numbers:
        return Conditional([*first.tests(), test, *second.tests()], first.numbers + second.numbers)
    return result.value


class _Side:
    """One side of a conditional expression, and the numbers of Python's that it may give."""

    def __init__(self, result: Slot) -> None:
        self._result, self._tests = result, Slot("a test")
        self.numbers: list[float] = []

    def give(self, value: Any) -> None:
        self._result.value = value
        if isinstance(value, Conditional):
            self._tests.value, self.numbers = tuple(value.tests), list(value.numbers)
        elif type(value) in (int, float):
            self.numbers = [value]

    def tests(self) -> tuple[Value, ...]:
        """Those that choose among the numbers. All are false unless this side has run."""
        return self._tests.value if len(self.numbers) > 1 else ()


def is_(a: Any, b: Any) -> bool:
    """`a is b`."""
    if (is_device(a) and isinstance(b, bool)) or (is_device(b) and isinstance(a, bool)):
        raise fail("a device value never `is` True or False; test the value itself, or write ==")
    return a is b


def raised(exception: Any) -> Any:
    """The operand of a `raise` statement."""
    block = current().block
    if block.parent is not None and not block.host_branches:
        raise fail(
            f"{exception!r} would be raised whatever the device decides, since Kiln expands every "
            "branch; write assert, which the device checks"
        )
    return exception


def not_(value: Any) -> Any:
    """`not value`."""
    return ~truth(value) if is_device(value) else not value


def _joined(is_and: bool, left: Any, right: Body) -> Any:
    if not is_device(left) or left.dtype != _native.boolean:
        return choose(left, right, lambda: left) if is_and else choose(left, lambda: left, right)
    if not isinstance(left, Value) or left.vector_size > 1:
        return left & right() if is_and else left | right()
    return _native.scope()._short_circuit(is_and, left, lambda: in_block(right))


and_ = functools.partial(_joined, True)
or_ = functools.partial(_joined, False)


def assert_(test: Any, message: Body) -> None:
    """An `assert` statement. On a device value, it is a fault if it fails."""
    if is_device(test):
        _native.scope()._assert(truth(test), str(message()))
    elif not test:
        raise AssertionError(message())


def with_(manager: Any, body: ItemBody) -> None:
    """A `with` statement."""
    if isinstance(manager, LibraryLoop):
        manager.expand(lambda item: in_block(body, item, repeats=True))
        return
    with manager as item:
        body(item)


class _Unchanging:
    """Stands in for a host's object under a device's branch or loop, which cannot change it.

    The block's snapshot would notice too, but could not name the assignment's line.
    """

    def __init__(self, own: Any) -> None:
        vars(self)["_own"] = own

    def __getitem__(self, key: Any) -> Any:
        return self._own[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (isinstance(self._own, dict) and key not in self._own) or self[key] is not value:
            raise _changed(self._own)

    def __setattr__(self, name: str, value: Any) -> None:
        if getattr(self._own, name, self) is not value:
            raise _changed(self._own)


def target(root: Slot, value: Any) -> Any:
    """The object of an assignment to an item or an attribute, which was reached from `root`."""
    is_memory = isinstance(value, Memory | _native.StridedTile)
    is_own = root.is_local() and value not in (current().block.older or ())
    return value if is_memory or is_own else _Unchanging(value)
