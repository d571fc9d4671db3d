"""Checks the logits of the resnet50 example against PyTorch's in f64, and times both.

Every timed side has its batch norms folded and its channels last. On a GPU, each is one CUDA graph
in f16. On the CPU, PyTorch gets f32, in which it is far faster.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import draws
import numpy as np

try:
    import torch
    from torch import nn
except ImportError as missing:
    sys.exit(f"Skipped: {missing}")

Forward = Callable[[torch.Tensor], torch.Tensor]

WARM_UPS = 10
REPLAYS = 51
# Of each image's logits as a whole, after the roundings to f16 of 54 layers.
TOLERANCE = 5e-3


class Layer(nn.Module):  # type: ignore[misc]
    """A convolution and its batch norm, then any residual, and any ReLU."""

    def __init__(self, drawn: draws.Layer, *, has_relu: bool = True) -> None:
        super().__init__()
        outputs, inputs, taps, _ = drawn.weights.shape
        self.conv = nn.Conv2d(inputs, outputs, taps, drawn.stride, taps // 2, bias=False)
        self.conv.weight.data = torch.from_numpy(drawn.weights)
        self.norm = nn.BatchNorm2d(outputs, draws.EPSILON)
        self.norm.weight.data = torch.from_numpy(drawn.gamma)
        self.norm.bias.data = torch.from_numpy(drawn.beta)
        self.norm.running_mean = torch.from_numpy(drawn.mean)
        self.norm.running_var = torch.from_numpy(drawn.variance)
        self.has_relu = has_relu
        self.is_fused = False

    def fold(self) -> None:
        self.conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        self.norm = nn.Identity()

    def forward(self, x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        conv = self.conv
        if self.is_fused and self.has_relu:
            rest = conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups
            if residual is None:
                return torch.cudnn_convolution_relu(x, conv.weight, *rest)
            return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1.0, *rest)
        y = self.norm(conv(x))
        if residual is not None:
            y += residual
        return y.relu_() if self.has_relu else y


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, drawn: list[draws.Layer]) -> None:
        super().__init__()
        self.narrow, self.filter, self.widen = map(Layer, drawn[:3])
        self.shortcut = Layer(drawn[3], has_relu=False) if len(drawn) > 3 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shortcut = self.shortcut(x)
        return self.widen(self.filter(self.narrow(x)), shortcut)


def build(drawn: draws.Network) -> nn.Module:
    classifier = nn.Linear(drawn.classifier.shape[1], draws.CLASSES)
    classifier.weight.data = torch.from_numpy(drawn.classifier)
    classifier.bias.data = torch.from_numpy(drawn.classifier_bias)
    stem = Layer(drawn.stem), nn.MaxPool2d(3, stride=2, padding=1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), classifier
    return nn.Sequential(*stem, *map(Bottleneck, drawn.blocks), *head).eval().requires_grad_(False)


def layers_of(model: nn.Module) -> list[Layer]:
    return [module for module in model.modules() if isinstance(module, Layer)]


def run_kiln(arguments: argparse.Namespace) -> tuple[float, torch.Tensor]:
    """The milliseconds, and the logits."""
    with tempfile.NamedTemporaryFile() as file:
        command = [arguments.program, "--logits", file.name, *["--tune"] * arguments.tune]
        for name in ("batch", "size", "width"):
            command += [f"--{name}", str(getattr(arguments, name))]
        output = subprocess.check_output(
            command, env=os.environ | {"KILN_DEVICE": arguments.device}
        )
        logits = np.fromfile(file.name, np.float32).reshape(arguments.batch, draws.CLASSES)
    return float(output.split()[0]), torch.from_numpy(logits)


def run_as_graph(forward: Forward, images: torch.Tensor) -> tuple[float, torch.Tensor]:
    """The same for a peer, timed as main.cpp times Kiln."""
    for _ in range(3):  # Compiles, and lets cuDNN try its plans.
        forward(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        logits = forward(images)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UPS + REPLAYS)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    times = [float(start.elapsed_time(end)) for start, end in pairwise(events)]
    return median(times[-REPLAYS:]), logits.cpu()


def run_on_host(forward: Forward, images: torch.Tensor) -> tuple[float, torch.Tensor]:
    """The same on the CPU."""
    ends = []
    for _ in range(WARM_UPS + REPLAYS):
        logits = forward(images)
        ends.append(1000 * time.perf_counter())
    return median([end - start for start, end in pairwise(ends)][-REPLAYS:]), logits


def peers(
    model: nn.Module, images: torch.Tensor, compile_mode: str
) -> Iterator[tuple[str, Forward]]:
    """Each is to be timed before the next is asked for, since they share the model."""
    for layer in layers_of(model):
        layer.fold()
    model.to(images.dtype, memory_format=torch.channels_last)
    yield "PyTorch eager", model
    if not images.is_cuda:
        return
    if compile_mode != "none":
        yield (
            "torch.compile",
            torch.compile(model, mode=compile_mode, dynamic=False, fullgraph=True),
        )
    for layer in layers_of(model):
        layer.is_fused = True
    yield "cuDNN's fused calls", model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[3] / "build/bin/examples/resnet50"
    parser.add_argument("--program", type=Path, default=built, help="the built example")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--size", type=int, default=224, help="an image's height and width")
    parser.add_argument("--width", type=int, default=64, help="the stem's channels")
    parser.add_argument("--tune", action="store_true", help="tune Kiln's plans first")
    parser.add_argument(
        "--compile",
        choices=["none", "default", "max-autotune-no-cudagraphs"],
        default="default",
        help="the mode of torch.compile, or none to leave it out",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    is_on_gpu = arguments.device == "cuda"
    if is_on_gpu and not torch.cuda.is_available():
        sys.exit("Skipped: PyTorch finds no GPU")
    kiln_time, kiln_logits = run_kiln(arguments)

    torch.set_grad_enabled(False)
    if is_on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
    source = draws.Draws()
    model = build(source.network(arguments.width)).to(arguments.device, torch.float64)
    images = torch.from_numpy(source.images(arguments.batch, arguments.size))
    images = images.to(arguments.device, torch.float16 if is_on_gpu else torch.float32)
    torch.backends.cudnn.enabled = False
    wanted = model(images.double()).cpu()
    torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True

    def report(side: str, ms: float, logits: torch.Tensor) -> bool:
        error = float(((logits.double() - wanted).norm(dim=1) / wanted.norm(dim=1)).max())
        print(f"{side:<22}{ms:8.3f} ms{ms / kiln_time:17.3f}{error:12.2e}", flush=True)
        return error <= TOLERANCE

    device = torch.cuda.get_device_name() if is_on_gpu else f"{torch.get_num_threads()} threads"
    print(f"{device}, PyTorch {torch.__version__}, batch {arguments.batch}")
    print(f"{'':<22}{'time':>11}{'over Kiln':>17}{'error':>12}")
    are_right = [report("Kiln, tuned" if arguments.tune else "Kiln", kiln_time, kiln_logits)]
    run = run_as_graph if is_on_gpu else run_on_host
    for side, forward in peers(model, images, arguments.compile):
        are_right.append(report(side, *run(forward, images)))
    if not all(are_right):
        sys.exit(f"An error is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
