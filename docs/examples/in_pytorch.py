"""Kiln works on PyTorch's tensors and current stream with no copy, between PyTorch's and Triton's.

KILN_LIBRARY=build/lib/libkiln.so python3 docs/examples/in_pytorch.py
"""

import sys
from functools import cache
from pathlib import Path

import kiln_ctypes as kiln

try:
    import torch
    import triton
    import triton.language as tl
except ImportError as missing:
    sys.exit(f"Skipped: {missing}")

ROWS, COLUMNS = 512, 1024


@triton.jit  # type: ignore[untyped-decorator]
def add_one(x: tl.tensor, block: tl.constexpr) -> None:
    at = x + tl.program_id(0) * block + tl.arange(0, block)
    tl.store(at, tl.load(at) + 1)


@cache
def device() -> kiln.Device:
    return kiln.Device(f"cuda:{torch.cuda.current_device()}")


@cache
def wrapped(native: int) -> kiln.Stream:
    return kiln.Stream(device(), native)


def current_stream() -> kiln.Stream:
    return wrapped(torch.cuda.current_stream().cuda_stream)


class Pipeline:
    """Each step reads what the last one wrote, and only the stream orders them."""

    def __init__(self) -> None:
        path = Path(__file__).with_name("scale_and_count.kir")
        self.kernel = kiln.Kernel(device(), path.read_bytes(), path.name)
        self.x = torch.randn(ROWS, COLUMNS, device="cuda")

    def queue(self) -> None:
        stream = current_stream()
        shifted = self.x - 1.5  # PyTorch
        add_one[(ROWS,)](shifted, COLUMNS)  # Triton

        # A kernel of text, and then operations, write into PyTorch's tensors.
        scaled = torch.empty_like(shifted)
        self.negatives = torch.zeros(1, dtype=torch.int32, device="cuda")
        arguments = torch.tensor(2.0), shifted, scaled, self.negatives.view(torch.uint32)
        stream.launch(self.kernel, shifted.numel() // 128, *arguments)
        self.weights = torch.empty(COLUMNS, ROWS, dtype=torch.bfloat16, device="cuda")
        stream.run("softmax", [scaled.T], self.weights, axes=[0])

        # PyTorch reads a result that Kiln allocated.
        total = stream.run_new("sum", [scaled])
        self.mean = torch.as_tensor(total, device="cuda") / scaled.numel()

    def verify(self, where: str) -> None:
        torch.cuda.synchronize()
        device().check()
        scaled = 2 * (self.x - 1.5 + 1).double()
        torch.testing.assert_close(self.negatives[0].long(), (scaled < 0).sum())
        torch.testing.assert_close(self.weights, scaled.T.softmax(0).bfloat16())
        torch.testing.assert_close(self.mean, scaled.mean().float())
        print(f"right {where}")


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("Skipped: PyTorch finds no GPU")
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}"
    )
    pipeline = Pipeline()
    pipeline.queue()
    pipeline.verify("on the default stream")

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # Work on any other stream would read the old x.
        pipeline.x.normal_()
        pipeline.queue()
    pipeline.verify("on a side stream")

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        pipeline.queue()
    for replay in range(3):
        pipeline.x.normal_()
        graph.replay()
        pipeline.verify(f"in replay {replay + 1} of a graph")


if __name__ == "__main__":
    main()
