"""Tells a launch's key what a function reads, and what an object is made of."""

import dis
import enum
import functools
import os
import sys
import types
from collections.abc import Iterator, Mapping, Set

from . import _native

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_LIBRARIES = {"kiln", "numpy", "torch", "jax", "cupy", "nanobind", *sys.stdlib_module_names}
# Code that uses these can read what it does not name.
_UNTRACEABLE = {"globals", "eval", "exec", "__import__"}

Path = tuple[str | int, ...]


def user_file(code: types.CodeType) -> str:
    """Its file, or nothing if it is Kiln's own."""
    name = code.co_filename
    return "" if name.startswith(_PACKAGE) else name.encode(errors="replace").decode()


def is_library(module: object) -> bool:
    """Whether a module, by its name, is one whose functions never change or take device values."""
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_library_code(code: types.CodeType) -> bool:
    name = code.co_filename
    is_standard = name.startswith((_STANDARD_LIBRARY, "<frozen ")) and "-packages" not in name
    return is_standard or name.startswith(_PACKAGE)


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
    if _is_library_code(code):  # It may wrap a user's function.
        return [(cell,) for cell in range(len(code.co_freevars))]
    paths = dict.fromkeys(_paths(code, {name: i for i, name in enumerate(code.co_freevars)}))
    return None if None in paths else [path for path in paths if path]


def _members(cls: type) -> list[object]:
    """Those that a user wrote."""
    return [
        (name, value)
        for name, value in vars(cls).items()
        if isinstance(value, types.FunctionType | property)
        or not (name.startswith(("__", "_abc_")) or hasattr(value, "__set__"))
    ]


def _never_changes(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_library(value.__name__)
    if isinstance(value, type):
        return is_library(value.__module__) or issubclass(value, enum.Enum)
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | type | None)
    kind = type(value)
    is_of_library = kind.__module__ in ("typing", "nanobind") or kind.__name__ in ("ufunc", "dtype")
    return is_of_library or isinstance(value, enum.Enum) or value is Ellipsis


def parts(value: object) -> object:
    """The value itself if it never changes, else all that it holds, or None if that is hidden."""
    kind = type(value)
    if _never_changes(value):
        return value
    match value:
        case type():
            return value.__qualname__, value.__bases__, _members(value)
        case types.MethodType():
            return kind, value.__func__, value.__self__
        case types.BuiltinMethodType():
            return kind, value.__name__, value.__self__
        case staticmethod() | classmethod():
            return kind, value.__func__
        case property():
            return kind, value.fget
        case functools.partial():
            return kind, value.func, value.args, value.keywords
        case Mapping():
            return kind, list(value.items())
        case tuple() | list() | Set():
            return kind, list(value), getattr(value, "__dict__", None)
        case bytes() | complex() | range() | str() | int() | float() | _native.Scalar():
            return kind, repr(value)
    if kind.__module__.startswith("numpy") and not hasattr(value, "__dlpack__"):
        return (kind, repr(value)) if hasattr(value, "itemsize") else None
    # Any other way to be made suggests state that only C can see.
    if kind.__new__ is object.__new__ or kind is types.SimpleNamespace:
        return kind, object.__getstate__(value)
    return None
