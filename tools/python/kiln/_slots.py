"""Python's variables within a kernel.

A name holds a plain value for as long as that gives the right result. An expansion that finds a
name changed by a device's branch or loop, and then read, records that it needs a variable on the
device. It goes on with a stand-in, and is then repeated with that variable.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from . import _native
from ._errors import Error
from ._expansion import Block, current, fail
from ._native import Accumulator, DType, Tile, Value, Var
from ._snapshot import Holder, Snapshot, is_same

_UNSET: Any = object()
# The dtypes of Python's own numbers. A later one can hold an earlier one.
_GUESSES = {bool: DType.boolean, int: DType.index_type, float: DType.f32}


def is_device(value: object) -> bool:
    """Whether only the device knows its numbers."""
    return isinstance(value, Value | Tile | Accumulator)


def leaves(tree: object) -> list[Any]:
    """What nested tuples and lists hold, in order."""
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def rebuilt(like: object, others: Iterator[Any]) -> Any:
    """The same nested tuples and lists, with other leaves."""
    if not isinstance(like, tuple | list):
        return next(others)
    parts = [rebuilt(part, others) for part in like]
    return getattr(like, "_make", type(like))(parts)


def _outline(tree: object) -> object:
    return [_outline(part) for part in tree] if isinstance(tree, tuple | list) else None


def _lists(tree: object) -> list[list[Any]]:
    """The lists among nested tuples and lists."""
    if not isinstance(tree, tuple | list):
        return []
    inner = [found for part in tree for found in _lists(part)]
    return [tree, *inner] if isinstance(tree, list) else inner


class Conditional(_native._WeakValue):
    """The number at the position of the first test that holds, or else the last number."""

    def __init__(self, tests: Sequence[Value], numbers: Sequence[float]) -> None:
        self.tests, self.numbers = tests, numbers
        has_float = any(isinstance(number, float) for number in numbers)
        super().__init__(self.typed(_GUESSES[float if has_float else int]))

    def typed(self, dtype: DType) -> Value:
        """Each number is rounded to that dtype directly."""
        *firsts, value = (_native.scope().constant(number, dtype) for number in self.numbers)
        for test, first in zip(reversed(self.tests), reversed(firsts), strict=True):
            value = _native.select(test, first, value)
        return value


@dataclass(frozen=True)
class _Type:
    dtype: DType
    lanes: int = 1
    shape: tuple[int, ...] = ()
    is_guess: bool = False

    @staticmethod
    def of(leaf: Any) -> "_Type | None":
        if isinstance(leaf, Value):
            return _Type(leaf.dtype, leaf.vector_size, is_guess=isinstance(leaf, Conditional))
        if is_device(leaf):
            return _Type(leaf.dtype, shape=leaf.shape)
        guess = next((_GUESSES[kind] for kind in _GUESSES if isinstance(leaf, kind)), None)
        return guess and _Type(guess, is_guess=True)

    def rank(self) -> tuple[int, ...]:
        """A variable takes the type of highest rank among its values."""
        if self.is_guess:
            return 0, list(_GUESSES.values()).index(self.dtype)
        return 1, len(self.shape), *self.shape, self.lanes

    def holding(self, leaf: Any = False) -> Any:
        """A value of this type, from a leaf that fits it."""
        s = _native.scope()
        if is_device(leaf):
            leaf = leaf.typed(self.dtype) if isinstance(leaf, Conditional) else leaf
            return (
                leaf if _Type.of(leaf) == replace(self, is_guess=False) else self.holding() + leaf
            )
        number = int(leaf) if isinstance(leaf, bool) and self.dtype != DType.boolean else leaf
        if self.shape:
            return _native.full(s, self.shape, number, self.dtype)
        return s.constant(number, self.dtype, self.lanes)


class Carried(NamedTuple):
    """The nested tuples that a variable holds, and the type of each leaf."""

    like: object
    types: list[_Type]


@dataclass(eq=False)
class _Binding:
    """What a name was given in one block."""

    value: Any
    block: Block
    key: Hashable
    variables: list[Var] | None = None
    # The nested tuples that those make up.
    like: object = None
    is_set: bool = False
    # What inner blocks gave the name instead.
    changes: list[tuple[Any, Block]] = field(default_factory=list)
    # The outermost loop within `block` that has read it.
    reader: Block | None = None
    # The lists that the variables were set from.
    lists: list[list[Any]] = field(default_factory=list)


class Slot(Holder):
    """A local name of a rewritten function, which reads and assigns `value` in its place."""

    def __init__(self, name: str, initial: Any = _UNSET) -> None:
        self._name = name
        self._expansion = current()
        self._bindings = [self._bind(initial)]

    @property
    def value(self) -> Any:
        top = self._top()
        here = self._expansion.block
        loops = [block for block in here.up_to(top.block) if block.repeats]
        if top.variables is not None and (loops or top.is_set):
            return self._read(top, rebuilt(top.like, (x.get() for x in top.variables)))
        top.reader = loops[-1] if loops else top.reader
        if any(loops or not here.excludes(block) for _, block in top.changes):
            like, types = self._carry(top)
            olds = leaves(top.value) if top.value is not _UNSET else [False] * len(types)
            return self._read(top, rebuilt(like, map(_Type.holding, types, olds)))
        if top.value is _UNSET:
            raise UnboundLocalError(
                f"{_native._line()}: {self._name} is read before it has a value"
            )
        copied = self._expansion.copies.get(id(top.value))
        if copied and copied[1].changed() is not None:
            raise fail(
                f"{self._name} may be the list that was changed through another name, as only the "
                "device knows; give that name a copy of the list from the start"
            )
        return top.value

    @value.setter
    def value(self, new: Any) -> None:
        top = self._top()
        here = self._expansion.block
        for outer in self._bindings:
            if outer.block is here or outer.variables is not None or is_same(outer.value, new):
                continue
            outer.changes.append((new, here))
            if outer.reader is not None and outer.reader.is_open:
                self._carry(outer)
        if top.block is here:
            self._bindings[-1] = self._bind(new)
        elif top.variables is None:
            self._bindings.append(self._bind(new))
        else:
            self._set(top, top.variables, new)

    @value.deleter
    def value(self) -> None:
        if self.is_local():
            self._bindings[-1] = self._bind(_UNSET)

    def assign(self, new: Any) -> Any:
        """For `:=`."""
        self.value = new
        return new

    def is_local(self) -> bool:
        """Whether the current block gave it its value."""
        return self._top().block is self._expansion.block

    def held(self) -> object:
        return self._top().value

    def _read(self, binding: _Binding, value: Any) -> Any:
        """A list that is read from variables is a new one. The name keeps it if it can."""
        if lists := _lists(value):
            if binding.block is not self._expansion.block:
                self._freeze(value)
                return value
            copy = Snapshot(lists)
            self._expansion.copies |= {id(old): (old, copy) for old in binding.lists}
            self._bindings[-1] = self._bind(value)
        return value

    def _freeze(self, value: Any) -> list[list[Any]]:
        """Forbids changes to its lists, which the variables would miss."""
        if lists := _lists(value):
            message = (
                f"{_native._line()}: {self._name} is assigned under a device's branch or loop, so "
                "this list cannot change in place; assign a new list, or use a list of kiln.Var"
            )
            self._expansion.frozen.append((Snapshot(lists), message))
        return lists

    def _top(self) -> _Binding:
        while len(self._bindings) > 1 and not self._bindings[-1].block.is_open:
            self._bindings.pop()
        return self._bindings[-1]

    def _bind(self, value: Any) -> _Binding:
        binding = _Binding(value, self._expansion.block, self._expansion.key(self._name))
        carried = self._expansion.findings.variables.get(binding.key)
        if carried and value is _UNSET:
            binding.variables = [Var(own.holding()) for own in carried.types]
            binding.is_set = True
        elif carried and (carried := self._revised(binding, value)):
            binding.variables = [Var(x) for x in map(_Type.holding, carried.types, leaves(value))]
            binding.lists = self._freeze(value)
        binding.like = carried and carried.like
        if binding.variables is None and (lists := _lists(value)):
            self._watch(binding, Snapshot(lists))
        return binding

    def _watch(self, binding: _Binding, snapshot: Snapshot) -> None:
        """If its lists change, bind it anew, so that variables start from their new items."""

        def rebind() -> None:
            if binding is not self._top() or binding.changes:
                return
            if snapshot.changed() is None:
                self._watch(binding, snapshot)
            else:
                self._bindings[-1] = self._bind(binding.value)

        binding.block.before_inner.append(rebind)

    def _set(self, binding: _Binding, variables: list[Var], new: Any) -> None:
        known = self._expansion.findings.variables.get(binding.key)
        if known is None or self._revised(binding, new) != known:
            self._expansion.must_repeat = True
            return
        for variable, leaf in zip(variables, leaves(new), strict=True):
            variable.set(leaf)
        binding.lists += self._freeze(new)
        binding.is_set = True

    def _revised(self, binding: _Binding, value: Any) -> Carried | None:
        """Types that do not fit may be those of another visit, so they are dropped once."""
        findings = self._expansion.findings
        try:
            findings.variables[binding.key] = self._merged(findings.variables[binding.key], value)
        except Error:
            if binding.key in findings.dropped:
                raise
            findings.dropped.add(binding.key)
            del findings.variables[binding.key]
        return findings.variables.get(binding.key)

    def _carry(self, binding: _Binding) -> Carried:
        carried = None
        for value in (binding.value, *(new for new, _ in binding.changes)):
            carried = carried if value is _UNSET else self._merged(carried, value)
        assert carried is not None
        self._expansion.findings.variables[binding.key] = carried
        self._expansion.must_repeat = True
        return carried

    def _merged(self, carried: Carried | None, value: Any) -> Carried:
        """The variable that can hold this value too."""
        is_name = self._name.isidentifier()
        how = "is assigned under a device's branch or loop" if is_name else "depends on the device"
        cause, other = f"{self._name} {how}", ", or use two names" * is_name
        types = [own for leaf in leaves(value) if (own := _Type.of(leaf))]
        if len(types) < len(leaves(value)):
            raise fail(
                f"{cause}, so it can hold only numbers, device values and tuples of them, and not "
                f"{value!r}; give it such a value on every path{other}"
            )
        if carried is None:
            return Carried(rebuilt(value, iter(types)), types)
        if _outline(carried.like) != _outline(value):
            raise fail(
                f"{cause}, so it must keep its number of values; give it as many on every path, "
                f"from where it is first assigned{other}"
            )
        pairs = list(zip(carried.types, types, strict=True))
        for old, new in pairs:
            if old.dtype != new.dtype and not (old.is_guess or new.is_guess):
                raise fail(
                    f"{cause}, so it cannot change from {old.dtype} to {new.dtype}; convert one of "
                    f"them with kiln.cast{other}"
                )
        return Carried(carried.like, [max(pair, key=_Type.rank) for pair in pairs])
