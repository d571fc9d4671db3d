"""The kiln command. Here its subject may also be `file.py:name`, a kernel or a function."""

import ast
import inspect
import os
import re
import runpy
import signal
import sys
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from . import _native
from ._errors import Error
from ._kernel import Kernel, Role
from ._native import Grid, Stream, Tensor
from ._slots import leaves
from ._tuning import TunedKernel

Run = Callable[[list[Tensor]], Any]


class _UsageError(Exception):
    pass


def _take_extents(words: list[str], flag: str) -> list[int] | None:
    """Removes a flag such as `--grid 16x4`."""
    for i, word in enumerate(words):
        if word.partition("=")[0] == flag:
            text = words.pop(i).partition("=")[2] or (words.pop(i) if i < len(words) else "")
            if not re.fullmatch(r"\d{1,10}(x\d{1,10}){0,2}", text, re.ASCII):
                raise _UsageError(f"{flag} takes 1 to 3 extents, such as 64 or 16x4, not {text!r}")
            return [int(part) for part in text.split("x")]
    return None


def _launcher(subject: Kernel | TunedKernel, words: list[str], first: int) -> tuple[Run, int]:
    """Takes the grid and the numbers from the words, and leaves the tensors to the command."""
    kernel, tuned = (
        (subject, set()) if isinstance(subject, Kernel) else (subject.kernel, subject.tuned)
    )
    cubes, units = _take_extents(words, "--grid"), _take_extents(words, "--units")
    if cubes is None:
        raise _UsageError(f"{kernel.__name__} needs its cubes; give --grid, and perhaps --units")
    given = list(takewhile(lambda word: not re.match(r"--?[a-z]", word), words[first:]))
    every = [x for x in zip(kernel.parameters, kernel.roles, strict=True) if x[0].name not in tuned]
    if len(given) > len(every) or any(x.default is x.empty for x, _ in every[len(given) :]):
        listed = ", ".join(parameter.name for parameter, _ in every)
        raise _UsageError(f"{kernel.__name__} takes the operands {listed}, but got {len(given)}")
    names = [parameter.name for parameter, _ in every[: len(given)]]
    roles = [role for _, role in every[: len(given)]]
    numbers: dict[int, Any] = {}
    for i, word in enumerate(given):
        try:
            numbers |= {} if roles[i] in (Role.IN, Role.OUT) else {i: ast.literal_eval(word)}
        except (ValueError, SyntaxError):
            raise _UsageError(f"{names[i]} takes a number, not {word!r}") from None
    words[first : first + len(given)] = [word for i, word in enumerate(given) if i not in numbers]

    def run(tensors: list[Tensor]) -> list[Tensor]:
        rest = iter(tensors)
        arguments = [numbers[i] if i in numbers else next(rest) for i in range(len(given))]
        subject[Grid(cubes, units)](**dict(zip(names, arguments, strict=True)))
        return [x for x, role in zip(arguments, roles, strict=True) if role == Role.OUT]

    return run, len(given) - len(numbers)


def _subject(words: list[str], position: int) -> tuple[Run, int]:
    """What calls it, and the number of its tensors."""
    path, _, name = words[position].rpartition(":")
    if not os.path.isfile(path):
        raise _UsageError(f"there is no file {path}")
    path = os.path.abspath(path)
    sys.path.insert(0, os.path.dirname(path))
    found = runpy.run_path(path).get(name)
    if isinstance(found, Kernel | TunedKernel):
        return _launcher(found, words, position + 1)
    if not callable(found):
        raise _UsageError(f"{path} has no kernel or function {name}")
    parameters = inspect.signature(found).parameters.values()
    return lambda tensors: found(*tensors), sum(each.default is each.empty for each in parameters)


def main() -> int:
    """Gives the exit status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = ["kiln", *sys.argv[1:]]
    position = next((i for i, word in enumerate(words) if re.search(r"\.py:\w+$", word)), None)
    if position is None:
        return _native._run_command(words, "", 0, None)
    subject = words[position]
    try:
        run, count = _subject(words, position)
    except _UsageError as error:
        print(f"kiln: error: {error} (see kiln --help)", file=sys.stderr)
        return 2

    def launch(stream: Stream, tensors: list[Tensor]) -> list[Tensor]:
        with stream:
            results = leaves(run(tensors))
        if not all(isinstance(result, Tensor) for result in results):
            raise Error(f"{subject} must return its results, as kiln.empty_like makes them")
        return results

    return _native._run_command(words, subject, count, launch)


if __name__ == "__main__":
    sys.exit(main())
