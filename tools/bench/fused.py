"""Fused and elementwise computations, beside PyTorch.

A workload names an operation of the registry. For one that the library lacks, a source file of
kiln_bench_bridge holds an ops::Registration.
"""

from collections.abc import Iterator

from measure import Workload, against_pytorch
from rows import Row
from settings import Settings

WORKLOADS: list[Workload] = []


def rows(settings: Settings) -> Iterator[Row]:
    """One for each workload."""
    return against_pytorch(settings, WORKLOADS)
