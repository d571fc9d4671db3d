"""The state of one run of a kernel's function, and what it passes on to the next run."""

import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from . import _native
from ._errors import Error
from ._keys import user_file
from ._snapshot import Snapshot

Result = TypeVar("Result")

_MOST_RETRIES = 100


class Retry(BaseException):
    """Ends an expansion that has found a variable or a loop that belongs on the device."""


def fail(message: str) -> Error:
    """An error that names the user's line."""
    return Error(f"{_native._line()}: {message}")


@dataclass
class _Findings:
    """The names that need variables, with their types, and the `while` loops of the device."""

    variables: dict[Hashable, Any] = field(default_factory=dict)
    device_loops: set[Hashable] = field(default_factory=set)
    # The variables that were dropped once already, since a value did not fit them.
    dropped: set[Hashable] = field(default_factory=set)


class CarriedTypes:
    """The types of the variables that the expansions of one variant have found so far.

    The tile library expands a kernel with several settings in turn, and starts again from the first
    after a Retry. Each has findings of its own, which begin as those of the one before.
    """

    def __init__(self) -> None:
        self._findings: list[_Findings] = []
        self._position = 0
        self._retries = 0

    def next_findings(self) -> _Findings:
        """For the expansion that is starting."""
        if self._position == len(self._findings):
            last = self._findings[-1] if self._findings else _Findings()
            self._findings.append(_Findings(dict(last.variables), set(last.device_loops)))
        self._position += 1
        return self._findings[self._position - 1]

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
    # The objects that were made before it.
    older: Snapshot | None = None
    # How many of the host's `if` statements are running directly within it.
    host_branches: int = 0
    # What to do before the next branch or loop directly within it.
    before_inner: list[Callable[[], None]] = field(default_factory=list)

    def prepare_inner(self) -> None:
        """Call it before appending a branch or a loop."""
        pending, self.before_inner = self.before_inner, []
        for step in pending:
            step()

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


def _endless(error: RecursionError) -> Error:
    steps = traceback.walk_tb(error.__traceback__)
    lines = Counter(f"{user_file(x.f_code)}:{line}" for x, line in steps if user_file(x.f_code))
    return Error(
        f"{max(lines, key=lines.__getitem__, default=_native._line())}: this recursion does not "
        "end, since Kiln expands both sides of a device's branch; write a loop, or let a constant "
        "bound the depth"
    )


class Expansion:
    """One run of a kernel's function."""

    def __init__(self, carried: CarriedTypes) -> None:
        self._carried = carried
        self.findings = carried.next_findings()
        self.block = Block(None)
        self.must_repeat = False
        # Whether the next function to start is the kernel's own.
        self.awaits_kernel = False
        # Whether any path of the running function gets here, with no jump on the way.
        self.is_reached = True
        # The lists that variables stand for, each with the error to raise if it changes.
        self.frozen: list[tuple[Snapshot, str]] = []
        # By their ids, the lists that a carried name held, with a copy that it got in their place.
        self.copies: dict[int, tuple[object, Snapshot]] = {}
        self._counts: Counter[Hashable] = Counter()

    def run(self, expand: Callable[[], Result]) -> Result:
        """Raises Retry if the result must not be used."""
        entered = _current.set(self)
        try:
            result = expand()
            for snapshot, message in self.frozen:
                if snapshot.changed() is not None:
                    raise Error(message)
        except RecursionError as error:
            raise _endless(error) from None
        except Exception:
            if not self.must_repeat:  # Otherwise a stand-in may have caused it.
                raise
        finally:
            _current.reset(entered)
        if self.must_repeat:
            self._carried.retry()
        return result

    def key(self, name: str) -> Hashable:
        """Names this visit to the user's line, in a way that the next expansion repeats."""
        site = name, _native._line()
        self._counts[site] += 1
        return site, self._counts[site]


_current: ContextVar[Expansion] = ContextVar("expansion")
current = _current.get
