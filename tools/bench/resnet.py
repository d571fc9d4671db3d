"""The ResNet-50 example's forward pass, which a script of its own checks and times."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from programs import ROOT
from rows import Row
from settings import Settings

WORKLOAD = "ResNet-50, 64 images"
# A side, its milliseconds, its time over Kiln's, and its error.
SIDE = re.compile(r"(?m)^(.+?) +([\d.]+) ms +\S+ +(\S+)$")


def rows(settings: Settings) -> Iterator[Row]:
    """One for each peer."""
    if not settings.wants(WORKLOAD) or "PyTorch" not in settings.peers:
        return
    script = ROOT / "docs/examples/resnet50/against_pytorch.py"
    program = settings.build / "bin/examples/resnet50"
    mode = "default" if "torch.compile" in settings.peers else "none"
    with tempfile.TemporaryDirectory() as empty:
        output = subprocess.run(
            [sys.executable, script, "--tune", "--program", program, "--compile", mode],
            check=True,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"KILN_CACHE_DIR": str(settings.cache or empty)},
        ).stdout
    (_, kiln_ms, error), *peers = SIDE.findall(output)
    for peer, peer_ms, peer_error in peers:
        notes = {"error": error, "peer_error": peer_error}
        yield Row(WORKLOAD, float(kiln_ms) * 1000, peer, float(peer_ms) * 1000, notes)
