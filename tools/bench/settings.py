"""What the command line asks of every group."""

import re
from dataclasses import dataclass
from pathlib import Path

PEERS = ("CUB", "PyTorch", "torch.compile", "Triton")


@dataclass(frozen=True)
class Settings:
    """The build to time, its cache folder, and what to leave out."""

    build: Path
    # None for an empty one.
    cache: Path | None
    pattern: re.Pattern[str]
    peers: frozenset[str]
    # Another build, for the groups that compare with one.
    baseline: Path | None = None
    # For the groups that draw their sizes.
    seed: int = 1

    def wants(self, workload: str) -> bool:
        """Whether the pattern is found in its name."""
        return self.pattern.search(workload) is not None
