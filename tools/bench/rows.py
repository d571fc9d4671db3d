"""One measured line of the benchmarks, and the table that shows them."""

from dataclasses import dataclass, field


@dataclass
class Row:
    """Times are medians, in microseconds."""

    workload: str
    kiln_us: float
    peer: str | None = None
    peer_us: float | None = None
    notes: dict[str, float] = field(default_factory=dict)

    @property
    def speed_up(self) -> float | None:
        """The peer's time over Kiln's."""
        return None if self.peer_us is None else self.peer_us / self.kiln_us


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
    notes = ", ".join(f"{name} {value:g}" for name, value in row.notes.items())
    return (
        f"{row.workload:<42}{format_time(row.kiln_us):>11}  "
        f"{row.peer or '':<16}{peer_time:>11}{speed_up:>10}  {notes}"
    ).rstrip()
