"""One measured line of the benchmarks, and the table that shows them."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

Notes = dict[str, float | str]


@dataclass
class Row:
    """Times are medians, in microseconds."""

    workload: str
    kiln_us: float
    peer: str | None = None
    peer_us: float | None = None
    notes: Notes = field(default_factory=dict)

    @property
    def speed_up(self) -> float | None:
        """The peer's time over Kiln's."""
        return None if self.peer_us is None else self.peer_us / self.kiln_us


def geometric_mean(subject: str, rows: Sequence[Row]) -> Row:
    """Of rows that each have a peer. Its speed-up is the geometric mean of theirs."""
    peers = {row.peer for row in rows}
    speed_ups = [row.speed_up for row in rows if row.speed_up is not None]
    mean = statistics.geometric_mean(row.kiln_us for row in rows)
    return Row(
        f"geometric mean of {len(rows)} {subject}",
        mean,
        peers.pop() if len(peers) == 1 else "the faster",
        mean * statistics.geometric_mean(speed_ups),
        {"least": round(min(speed_ups), 3), "greatest": round(max(speed_ups), 3)},
    )


def with_geometric_mean(subject: str, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows as they come, and then the mean of those that have a peer."""
    compared = []
    for row in rows:
        yield row
        if row.peer is not None:
            compared.append(row)
    if compared:
        yield geometric_mean(subject, compared)


def shape_text(shape: Iterable[int]) -> str:
    """As in 4096x512."""
    return "x".join(map(str, shape))


HEADING = f"{'workload':<42}{'Kiln':>11}  {'peer':<16}{'time':>11}{'speed-up':>10}  notes"


def format_time(microseconds: float) -> str:
    """In the unit that keeps the number short."""
    if microseconds < 1000:
        return f"{microseconds:.2f} us"
    return f"{microseconds / 1000:.2f} ms"


def format_row(row: Row) -> str:
    """A line that fits under HEADING."""
    peer_time = "" if row.peer_us is None else format_time(row.peer_us)
    speed_up = "" if row.speed_up is None else f"{row.speed_up:.3f}"
    notes = "; ".join(f"{name} {value}" for name, value in row.notes.items())
    return (
        f"{row.workload:<42}{format_time(row.kiln_us):>11}  "
        f"{row.peer or '':<16}{peer_time:>11}{speed_up:>10}  {notes}"
    ).rstrip()
