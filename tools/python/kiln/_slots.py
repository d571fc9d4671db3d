"""Python's variables within a kernel.

A name holds a plain value for as long as that gives the right result. An expansion that finds a
name changed by a device's branch or loop, and then read, learns that it needs a variable on the
device. It goes on with a stand-in, and is then repeated with what it has learnt.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar

from . import _native
from ._errors import Error
from ._native import Accumulator, DType, Tile, Value, Var

Result = TypeVar("Result")

_MOST_RETRIES = 100
_UNSET: Any = object()
# The dtypes of Python's own numbers. A later one can hold an earlier one.
_GUESSES = {bool: DType.boolean, int: DType.index_type, float: DType.f32}


class Retry(BaseException):
    """Ends an expansion that has learnt something."""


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


def fail(message: str) -> Error:
    """An error that names the user's line."""
    return Error(f"{_native._line()}: {message}")


@dataclass(frozen=True)
class _Type:
    dtype: DType
    lanes: int = 1
    shape: tuple[int, ...] = ()
    is_guess: bool = False

    @staticmethod
    def of(leaf: Any) -> "_Type | None":
        if isinstance(leaf, Value):
            return _Type(leaf.dtype, leaf.vector_size)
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
            return leaf if _Type.of(leaf) == self else self.holding() + leaf
        number = int(leaf) if isinstance(leaf, bool) and self.dtype != DType.boolean else leaf
        if self.shape:
            return _native.full(s, self.shape, number, self.dtype)
        return s.constant(number, self.dtype, self.lanes)


class _Lesson(NamedTuple):
    """The nested tuples that a variable holds, and the type of each leaf."""

    like: object
    types: list[_Type]


@dataclass
class _Notes:
    variables: dict[Hashable, _Lesson] = field(default_factory=dict)
    device_loops: set[Hashable] = field(default_factory=set)
    # The variables that have been learnt anew once already.
    doubted: set[Hashable] = field(default_factory=set)


class Lessons:
    """What the expansions of one variant have learnt so far.

    The tile library expands a kernel with several settings in turn, and starts again from the first
    after a Retry. Each has notes of its own, which begin as those of the one before.
    """

    def __init__(self) -> None:
        self._notes: list[_Notes] = []
        self._position = 0
        self._retries = 0

    def next_notes(self) -> _Notes:
        """For the expansion that is starting."""
        if self._position == len(self._notes):
            last = self._notes[-1] if self._notes else _Notes()
            self._notes.append(_Notes(dict(last.variables), set(last.device_loops)))
        self._position += 1
        return self._notes[self._position - 1]

    def retry(self) -> NoReturn:
        """Ends an expansion."""
        self._position, self._retries = 0, self._retries + 1
        if self._retries == _MOST_RETRIES:
            raise fail("the kernel's variables do not settle; have it do the same each time")
        raise Retry


@dataclass(eq=False)
class Block:
    """Code that the device may skip or repeat."""

    parent: "Block | None"
    repeats: bool = False
    # What the two sides of one branch share.
    branch: object = None
    is_open: bool = True

    def up_to(self, outer: "Block | None") -> Iterator["Block"]:
        """This block and those around it, within `outer`."""
        block: Block | None = self
        while block is not None and block is not outer:
            yield block
            block = block.parent

    def excludes(self, other: "Block") -> bool:
        """Whether they lie on different sides of a branch."""
        sides = {block.branch: block for block in other.up_to(None) if block.branch}
        return any(sides.get(block.branch, block) is not block for block in self.up_to(None))


class Expansion:
    """One run of a kernel's function."""

    def __init__(self, lessons: Lessons) -> None:
        self._lessons = lessons
        self.notes = lessons.next_notes()
        self.block = Block(None)
        self.has_learnt = False
        # Whether the next function to start is the kernel's own.
        self.awaits_kernel = False
        self._counts: Counter[Hashable] = Counter()

    def run(self, expand: Callable[[], Result]) -> Result:
        """Raises Retry if the result must not be used."""
        entered = _current.set(self)
        try:
            result = expand()
        except Exception:
            if not self.has_learnt:  # Otherwise a stand-in may have caused it.
                raise
        finally:
            _current.reset(entered)
        if self.has_learnt:
            self._lessons.retry()
        return result

    def key(self, name: str) -> Hashable:
        """Names this visit to the user's line, in a way that the next expansion repeats."""
        site = name, _native._line()
        self._counts[site] += 1
        return site, self._counts[site]


_current: ContextVar[Expansion] = ContextVar("expansion")
current = _current.get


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


def _is_same(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and type(a) in (int, float, str)
    return a is b or (is_plain and repr(a) == repr(b))


class Slot:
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
            return rebuilt(top.like, (variable.get() for variable in top.variables))
        top.reader = loops[-1] if loops else top.reader
        if any(loops or not here.excludes(block) for _, block in top.changes):
            like, types = self._learn(top)
            olds = leaves(top.value) if top.value is not _UNSET else [False] * len(types)
            return rebuilt(like, map(_Type.holding, types, olds))
        if top.value is _UNSET:
            raise UnboundLocalError(
                f"{_native._line()}: {self._name} is read before it has a value"
            )
        return top.value

    @value.setter
    def value(self, new: Any) -> None:
        top = self._top()
        here = self._expansion.block
        for outer in self._bindings:
            if outer.block is here or outer.variables is not None or _is_same(outer.value, new):
                continue
            outer.changes.append((new, here))
            if outer.reader is not None and outer.reader.is_open:
                self._learn(outer)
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

    def _top(self) -> _Binding:
        while len(self._bindings) > 1 and not self._bindings[-1].block.is_open:
            self._bindings.pop()
        return self._bindings[-1]

    def _bind(self, value: Any) -> _Binding:
        binding = _Binding(value, self._expansion.block, self._expansion.key(self._name))
        lesson = self._expansion.notes.variables.get(binding.key)
        if lesson and value is _UNSET:
            binding.variables = [Var(own.holding()) for own in lesson.types]
            binding.is_set = True
        elif lesson and (lesson := self._revised(binding, value)):
            binding.variables = [Var(x) for x in map(_Type.holding, lesson.types, leaves(value))]
        binding.like = lesson and lesson.like
        return binding

    def _set(self, binding: _Binding, variables: list[Var], new: Any) -> None:
        known = self._expansion.notes.variables.get(binding.key)
        if known is None or self._revised(binding, new) != known:
            self._expansion.has_learnt = True
            return
        for variable, leaf in zip(variables, leaves(new), strict=True):
            variable.set(leaf)
        binding.is_set = True

    def _revised(self, binding: _Binding, value: Any) -> _Lesson | None:
        """A lesson that does not fit may be about another visit, so it is dropped once."""
        notes = self._expansion.notes
        try:
            notes.variables[binding.key] = self._merged(notes.variables[binding.key], value)
        except Error:
            if binding.key in notes.doubted:
                raise
            notes.doubted.add(binding.key)
            del notes.variables[binding.key]
        return notes.variables.get(binding.key)

    def _learn(self, binding: _Binding) -> _Lesson:
        lesson = None
        for value in (binding.value, *(new for new, _ in binding.changes)):
            lesson = lesson if value is _UNSET else self._merged(lesson, value)
        assert lesson is not None
        self._expansion.notes.variables[binding.key] = lesson
        self._expansion.has_learnt = True
        return lesson

    def _merged(self, lesson: _Lesson | None, value: Any) -> _Lesson:
        """The variable that can hold this value too."""
        cause = f"{self._name} is assigned under a device's branch or loop"
        types = [own for leaf in leaves(value) if (own := _Type.of(leaf))]
        if len(types) < len(leaves(value)):
            raise fail(
                f"{cause}, so it can hold only numbers, device values and tuples of them, and not "
                f"{value!r}; give it such a value from the start, or use two names"
            )
        if lesson is None:
            return _Lesson(rebuilt(value, iter(types)), types)
        if _outline(lesson.like) != _outline(value):
            raise fail(f"{cause}, so it must keep its number of values; use two names")
        pairs = list(zip(lesson.types, types, strict=True))
        for old, new in pairs:
            if old.dtype != new.dtype and not (old.is_guess or new.is_guess):
                raise fail(
                    f"{cause}, so it cannot change from {old.dtype} to {new.dtype}; convert one of "
                    "them with kiln.cast, or use two names"
                )
        return _Lesson(lesson.like, [max(pair, key=_Type.rank) for pair in pairs])
