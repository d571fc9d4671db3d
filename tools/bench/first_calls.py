"""Times first calls for python_calls.py, and prints what it finds as JSON.

usage: first_calls.py kernel Kiln|Triton
       first_calls.py lessons Python|C++ BUILD

It prints an empty line when it is ready, and starts the clock only once its input has ended. Each
part imports for itself, since one times an import and the other needs no PyTorch.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

from programs import ROOT, load_lessons

# The operands of each lesson, in bf16. They take the same variants as those of tiles.py.
LESSONS: dict[str, list[tuple[int, ...]]] = {
    "softmax": [(64, 4096)],
    "matmul": [(256, 256)] * 2,
    "attention": [(4, 256, 128)] * 3,
}


def wait_for_turn() -> None:
    """Processes get ready together, and are then timed one at a time."""
    print(flush=True)
    sys.stdin.read()


def microseconds_since(start: float) -> float:
    """`start` is from `time.perf_counter`."""
    return (time.perf_counter() - start) * 1e6


def first_kernel(side: str) -> dict[str, float]:
    """From before the side's import until its result is on the host."""
    import torch

    a, b, c = (torch.randn(1000, device="cuda") for _ in "abc")
    expected = (a + b).cpu()
    wait_for_turn()
    start = time.perf_counter()
    module = import_module(f"add_in_{side.lower()}")
    imported = microseconds_since(start)
    module.add(a, b, c)
    result = c.cpu()
    total = microseconds_since(start)
    if not torch.equal(result, expected):
        raise RuntimeError(f"{side}'s first kernel is wrong")
    return {"total": total, "import": imported}


def first_lessons(language: str, build: str) -> dict[str, float]:
    """Each lesson's import and first call, and the norm of its result."""
    import numpy as np

    import kiln

    load_lessons(Path(build))
    sys.path.append(str(ROOT / "docs/examples/python"))
    random = np.random.default_rng(1)
    operands = {  # The conversion is a kernel, so it loads NVRTC.
        name: [kiln.upload(random.standard_normal(shape, "f4"), kiln.bf16) for shape in shapes]
        for name, shapes in LESSONS.items()
    }
    stream = kiln.stream_of(*operands["softmax"])
    stream.synchronize()
    wait_for_turn()
    found = {}
    for name, tensors in operands.items():
        start = time.perf_counter()
        if language == "Python":
            lesson = getattr(import_module(f"tile_{name}"), name)
        else:
            lesson = getattr(kiln.ops, f"tile_{name}")
        found[f"{name}/import"] = microseconds_since(start)
        start = time.perf_counter()
        result = lesson(*tensors)
        stream.synchronize()
        found[name] = microseconds_since(start)
        found[f"{name}/norm"] = float(np.linalg.norm(result.numpy()))
    return found


part, *arguments = sys.argv[1:]
print(json.dumps(first_kernel(*arguments) if part == "kernel" else first_lessons(*arguments)))
