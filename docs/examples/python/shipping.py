"""Saves a kernel for shipped.cpp, which has neither Python nor NVRTC. This needs no GPU.

Usage: python shipping.py FOLDER [ARCHITECTURE...]
"""

import sys
from pathlib import Path

import kiln


@kiln.kernel
def normalize(s: kiln.Scope, x: kiln.In, y: kiln.Out, length: kiln.Float) -> None:
    """Scales each row to that Euclidean length. Each cube takes a row."""
    row = s.cube_pos()
    columns = s.range(s.unit_pos(), x.shape(1), s.cube_dim[0])
    squares = s.constant(0, x.dtype)
    for column in columns:
        squares += x[row, column] * x[row, column]
    scale = length * kiln.rsqrt(kiln.cube_sum(squares))
    for column in columns:
        y[row, column] = x[row, column] * scale


def save(folder: Path, architectures: list[str]) -> None:
    builder = kiln.BundleBuilder()
    for architecture in architectures:
        with builder.device(architecture):
            x, y = kiln.empty((8, 1000), kiln.f32), kiln.empty((8, 1000), kiln.f32)
            compiled = normalize[kiln.Grid(8, 128)].compile(x, y, 1.0)
    (folder / "normalize.kir").write_text(compiled.ir(), "utf-8")
    builder.save(folder / "normalize.kbundle")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    save(Path(sys.argv[1]), sys.argv[2:] or ["sm_80", "sm_90a"])
