"""Tells a launch's key what a function reads, and what an object is made of."""

import dis
import enum
import functools
import os
import sys
import types
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

from . import _native

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LIBRARIES = {"kiln", "numpy", "torch", "jax", "cupy", "nanobind", *sys.stdlib_module_names}
# The functions of these modules depend only on their arguments. Others may read a clock or a flag.
_STATELESS = {
    *("kiln", "nanobind", "builtins", "math", "cmath", "operator", "itertools", "functools"),
    *("collections", "collections_abc", "dataclasses", "typing", "types", "enum", "abc", "copy"),
    *("contextlib", "numbers", "fractions", "struct", "bisect", "heapq", "reprlib", "string"),
}
# Code that uses these can read what it does not name.
_UNTRACEABLE = {"globals", "eval", "exec", "__import__", "open", "input"}
_PLAIN = int | float | str | bytes | None

Path = tuple[str | int, ...]


def user_file(code: types.CodeType) -> str:
    """Its file, or nothing if it is Kiln's own."""
    name = code.co_filename
    return "" if name.startswith(_PACKAGE) else name.encode(errors="replace").decode()


def is_library(module: object) -> bool:
    """Whether a module, by its name, is one whose functions never change or take device values."""
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_stateless(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0].lstrip("_") in _STATELESS


def _module_of(code: types.CodeType) -> str | None:
    """None unless it is Kiln's, or of Python's standard library."""
    name = code.co_filename
    if name.startswith(_PACKAGE):
        return "kiln"
    if name.startswith("<frozen "):
        return name.removeprefix("<frozen ").removesuffix(">")
    is_standard = name.startswith(_STANDARD_LIBRARY) and "-packages" not in name
    return name.removeprefix(_STANDARD_LIBRARY).replace(os.sep, ".") if is_standard else None


def _paths(code: types.CodeType, cells: Mapping[str, int]) -> Iterator[Path | None]:
    path: list[str | int] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and path:
            path.append(sys.intern(step.argval))
        elif step.opname != "EXTENDED_ARG":
            yield from [tuple(path)] if path else []
            path = []
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                path = [sys.intern(step.argval)]
            elif step.opname.endswith("_DEREF") and step.argval in cells:
                path = [cells[step.argval]]
            if step.opname == "IMPORT_NAME" or (path and path[0] in _UNTRACEABLE):
                yield None
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _paths(inner, {n: cells[n] for n in inner.co_freevars if n in cells})


def reads(code: types.CodeType) -> list[Path] | None:
    """Each global's name or closure's position that it reads, then the attributes taken of that.

    It gives None if those cannot be told.
    """
    if module := _module_of(code):  # It may wrap a user's function.
        cells: list[Path] = [(cell,) for cell in range(len(code.co_freevars))]
        return cells if _is_stateless(module) else None
    paths = dict.fromkeys(_paths(code, {name: i for i, name in enumerate(code.co_freevars)}))
    return None if None in paths else [path for path in paths if path]


def members(cls: type) -> list[tuple[str, object]]:
    """Those that a user wrote."""
    return [
        (name, value)
        for name, value in vars(cls).items()
        if isinstance(value, types.FunctionType | property)
        or not (name.startswith(("__", "_abc_")) or hasattr(value, "__set__"))
    ]


def _methods(cls: type) -> list[object]:
    """Those that a user wrote for an enum, and for its bases."""
    every = [x for base in cls.__mro__ for x in vars(base).values()]
    kinds = "fget", "__func__", "func"
    inner = [next((getattr(x, name) for name in kinds if hasattr(x, name)), x) for x in every]
    return [x for x in inner if isinstance(x, types.FunctionType) and not _module_of(x.__code__)]


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def _never_changes(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return _is_stateless(value.__name__)
    if isinstance(value, enum.Enum):
        return _never_changes(type(value))
    if isinstance(value, enum.EnumType):
        every: list[enum.Enum] = list(value)
        is_plain = not _methods(value) and all(_is_plain(member.value) for member in every)
        return is_plain or is_library(value.__module__)
    if isinstance(value, type):
        module = value.__module__
        has_state = module.partition(".")[0] in sys.stdlib_module_names or ".random" in module
        return _is_stateless(module) or (is_library(module) and not has_state)
    if isinstance(value, types.BuiltinFunctionType):
        if isinstance(value.__self__, type):
            return _is_stateless(value.__self__.__module__)
        is_free = isinstance(value.__self__, types.ModuleType | None)
        return is_free and _is_stateless(value.__module__)
    kind = type(value)
    is_of_library = kind.__module__ in ("typing", "nanobind") or kind.__name__ in ("ufunc", "dtype")
    return is_of_library or value is Ellipsis


def parts(value: object) -> object:
    """The value itself if it never changes, else all that it holds, or None if that is hidden."""
    kind = type(value)
    if _never_changes(value):
        return value
    attributes = object.__getstate__
    match value:
        case enum.EnumType():
            return value.__qualname__, _methods(value), list(value.__members__.values())
        case enum.Enum():
            return kind, vars(value)
        case type() if is_library(value.__module__):
            return None
        case type():
            return value.__qualname__, value.__bases__, members(value)
        case types.MethodType():
            return kind, value.__func__, value.__self__
        case types.BuiltinMethodType():
            is_free = isinstance(value.__self__, types.ModuleType | type | None)
            return None if is_free else (kind, value.__name__, value.__self__)
        case staticmethod() | classmethod():
            return kind, value.__func__
        case property():
            return kind, value.fget
        case functools.partial():
            return kind, value.func, value.args, value.keywords
        case Mapping():
            factory = value.default_factory if isinstance(value, defaultdict) else None
            return kind, list(value.items()), attributes(value), factory
        case tuple() | list() | Set():
            return kind, list(value), attributes(value)
        case bytes() | complex() | range() | str() | int() | float() | _native.Scalar():
            return kind, repr(value), attributes(value)
    if kind.__module__.startswith("numpy") and not hasattr(value, "__dlpack__"):
        return (kind, repr(value)) if hasattr(value, "itemsize") else None
    # Any other way to be made suggests state that only C can see.
    if kind.__new__ is object.__new__ or kind is types.SimpleNamespace:
        return kind, attributes(value)
    return None
