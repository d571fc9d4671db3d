"""Notices a change to the host's objects.

The body of a device's branch or loop runs once on the host, however often the device runs it. So
it must leave alone the lists, objects and iterators that were made before it.
"""

import functools
import gc
import io
import opcode
import operator
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ._keys import is_library, members

_ATOMS = {int, float, bool, str, bytes, type(None)}
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
# Each block hashes the arrays that it can reach, which would be slow for larger ones.
_MOST_ARRAY_BYTES = 1 << 20


class Holder:
    """One of Kiln's own objects that leads to a user's."""

    def held(self) -> object:
        """The user's object."""
        raise NotImplementedError


def is_same(a: Any, b: Any) -> bool:
    """Whether they are one object, or equal numbers or texts of Python's."""
    is_plain = type(a) is type(b) and type(a) in _ATOMS
    return a is b or (is_plain and repr(a) == repr(b))


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> tuple[set[str], set[str]]:
    """The globals that it or a function within it reads, and those with the attributes."""
    read, mentioned = set(), set(code.co_names)
    high = 0
    # `dis` would take longer than the rest of an expansion.
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            read.add(code.co_names[(high | low) >> 1])
        high = (high | low) << 8 if operation == opcode.EXTENDED_ARG else 0
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            read |= _names(inner)[0]
            mentioned |= _names(inner)[1]
    return read, mentioned


def _reached_by(function: types.FunctionType) -> list[Any]:
    own = function.__globals__
    if is_library(own.get("__name__")):
        return [function.__closure__]
    read, mentioned = _names(function.__code__)
    found = [own[name] for name in sorted(read) if name in own]
    for module in [x for x in found if isinstance(x, types.ModuleType)]:
        if not is_library(module.__name__):
            found += [vars(module)[name] for name in sorted(mentioned) if name in vars(module)]
    defaults = function.__defaults__, function.__kwdefaults__
    return [*found, function.__closure__, *defaults, *vars(function).values()]


def _attributes(value: object) -> list[Any]:
    """A cached property is left out, since to fill it changes nothing that a reader sees."""
    kind, state = type(value), object.__getstate__(value)
    tables: Any = state if isinstance(state, tuple) else [state]
    return [
        part
        for table in tables
        for name, item in (table or {}).items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
        for part in (name, item)
    ]


def _position(iterator: Iterator[Any]) -> object:
    if isinstance(iterator, types.GeneratorType):
        return iterator.gi_frame and iterator.gi_frame.f_lasti
    return f"{operator.length_hint(iterator)} {iterator!r}"


def _contents(value: Any) -> list[Any]:
    """What it holds now. That is nothing if it is hidden, or never changes."""
    kind = type(value)
    is_users = not is_library(kind.__module__)
    own = [kind, *_attributes(value)] if is_users and not isinstance(value, type) else []
    match value:
        case types.FunctionType():
            return _reached_by(value)
        case types.CellType() | types.MethodType():
            return gc.get_referents(value)
        case tuple() | list() | set() | frozenset() | deque():
            return [*own, *value]
        case dict():
            return [*own, *value, *value.values()]
        case types.BuiltinMethodType():
            return [value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.SimpleNamespace():
            return _attributes(value)
        case type() if not is_library(value.__module__):
            return [*value.__bases__, *(member for _, member in members(value))]
        case Iterator() if not is_users and not isinstance(value, io.IOBase):
            return [_position(value), *gc.get_referents(value)]
    if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return [hash(value.tobytes())] if value.nbytes <= _MOST_ARRAY_BYTES else []
    return [bytes(value)] if kind is bytearray else own


class Snapshot:
    """The contents of some objects, and of all that they lead to."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._contents: dict[int, tuple[object, list[Any]]] = {}
        pending = list(roots)
        while pending:
            value = pending.pop()
            if type(value) in _ATOMS or value in self:
                continue
            is_holder = isinstance(value, Holder)
            contents = [] if is_holder else _contents(value)
            self._contents[id(value)] = value, contents
            pending += [value.held()] if isinstance(value, Holder) else contents

    def __contains__(self, value: object) -> bool:
        return id(value) in self._contents

    def changed(self) -> object:
        """An object that has changed since, or None."""
        for value, old in self._contents.values():
            new = [] if isinstance(value, Holder) else _contents(value)
            if len(old) != len(new) or not all(map(is_same, old, new)):
                return value
        return None
