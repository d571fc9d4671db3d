"""Finds the syntax tree of a function."""

import ast
import functools
import itertools
import linecache
import os
import time
from collections.abc import Iterator
from types import CodeType, FunctionType

_STARTED = time.time()

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Unsuitable(SyntaxError):
    """A function that cannot be rewritten."""


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]


def _defines(node: Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(part.lineno for part in (node, *node.decorator_list))
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(
        start <= (line, column) and (last_line, last_column) <= end
        for line, last_line, column, last_column in code.co_positions()
        if last_column
    )


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """It, and each function within it."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from nested_code(inner)


def _is_outdated(code: CodeType, text: str) -> bool:
    """Whether its file has been edited since it was loaded. pytest compiles asserts its own way."""
    name = code.co_filename
    if not os.path.isfile(name) or os.path.getmtime(name) < _STARTED:
        return False
    is_pytests = any("@pytest_ar" in inner.co_names for inner in nested_code(code))
    return not is_pytests and code not in nested_code(
        compile(text, name, "exec", dont_inherit=True)
    )


def class_around(code: CodeType) -> str | None:
    """The name of the innermost class that its definition lies in."""
    pairs = itertools.pairwise(code.co_qualname.split("."))
    classes = [name for name, inner in pairs if name.isidentifier() and inner != "<locals>"]
    return classes[-1] if classes else None


def text_of(file: str) -> str | None:
    """Of a file, or of a notebook's cell."""
    return "".join(linecache.getlines(file)) or None


def definition_of(function: FunctionType) -> Definition:
    """The tree is shared, so copy it before changing it."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    try:
        found = [node for node in _definitions(text) if _defines(node, code)]
    except SyntaxError:
        found = []
    place = f"{code.co_filename}:{code.co_firstlineno}"
    if len(found) > 1 and all(column is None for *_, column in code.co_positions()):
        raise Unsuitable(
            f"{place}: under -X no_debug_ranges, the lambdas of one line cannot be told apart; "
            "give each a line of its own"
        )
    if found and not _is_outdated(code, text):
        return found[-1]  # Of nested lambdas, the innermost.
    remedy = "reload its module" if text else "define it in a file or a notebook's cell"
    cause = "has changed since it was loaded" if text else "cannot be read"
    raise Unsuitable(f"{place}: the source of {code.co_name} {cause}; {remedy}")
