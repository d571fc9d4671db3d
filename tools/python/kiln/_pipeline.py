"""A pipeline's loops, as `for` and `with` statements."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._branches import LibraryLoop


def _unpacked(tiles: tuple[Any, ...]) -> Any:
    return tiles[0] if len(tiles) == 1 else tiles


class Pipeline:
    """Fetches boxes of its feeds into shared memory, some steps before they are needed.

    A corner is a tuple of coordinates, for the feed at the same position, or `feed.at(corner)`.
    """

    def __init__(self, s: _native.Scope, *feeds: _native.Feed, stages: int = 3) -> None:
        self._own = _native._Pipeline(s, feeds, stages)

    def steps(
        self,
        steps: _native.Range,
        corners: Callable[[Any], Sequence[object]],
        counted: bool = False,
    ) -> LibraryLoop:
        """A loop that gives a `SharedTile` for each of `corners(counter)`.

        `corners` runs ahead of the loop, so it may read nothing that the loop changes. If
        `counted`, each step gives the counter and then its tiles.
        """
        if isinstance(steps, range):
            steps = _native.scope().range(steps.start, steps.stop, steps.step)

        def item(counter: object, tiles: tuple[Any, ...]) -> Any:
            return (counter, *tiles) if counted else _unpacked(tiles)

        return LibraryLoop(
            lambda body: self._own.steps(steps, corners, lambda i, x: body(item(i, x)))
        )

    def fetch(self, *corners: Any) -> LibraryLoop:
        """One step, for a `with` statement."""
        return LibraryLoop(
            lambda body: self._own.step(corners, lambda _, tiles: body(_unpacked(tiles)))
        )

    def tiles(self, tensor: _native.Buffer, shape: Sequence[int]) -> LibraryLoop:
        """A loop over this cube's share of a tensor's tiles, which gives each one's corner."""
        return LibraryLoop(
            lambda body: self._own.tiles(tensor, shape, lambda b, *at: body((*b, *at)))
        )
