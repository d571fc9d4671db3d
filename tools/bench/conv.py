"""Convolutions with a bias and a ReLU in f16, beside cuDNN as PyTorch calls it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from measure import Function, Workload, measure
from rows import Notes, Row, with_geometric_mean
from settings import Settings

BATCH = 64


@dataclass(frozen=True)
class Layer:
    """A square image and filter, with half the filter as padding."""

    size: int
    inputs: int
    outputs: int
    taps: int
    stride: int = 1
    groups: int = 1

    @property
    def padding(self) -> int:
        """On every side."""
        return self.taps // 2

    @property
    def depth(self) -> int:
        """The products that each result adds up."""
        return self.taps**2 * self.inputs // self.groups

    @property
    def operations(self) -> int:
        """Multiplications and additions."""
        size = (self.size + 2 * self.padding - self.taps) // self.stride + 1
        return 2 * BATCH * size**2 * self.outputs * self.depth


LAYERS = [
    Layer(224, 3, 64, taps=7, stride=2),
    Layer(56, 64, 64, taps=3),
    Layer(56, 64, 256, taps=1),
    Layer(28, 128, 128, taps=3),
    Layer(28, 256, 256, taps=3, stride=2),
    Layer(14, 256, 256, taps=3),
    Layer(14, 1024, 256, taps=1),
    Layer(7, 512, 512, taps=3),
    Layer(56, 144, 144, taps=3, groups=144),
]


def without_cudnn(function: Function) -> Function:
    """For a reference: PyTorch's own kernels add up plain products, and search for no plan."""

    def run(*operands: torch.Tensor) -> torch.Tensor:
        torch.backends.cudnn.enabled = False
        try:
            return function(*operands)
        finally:
            torch.backends.cudnn.enabled = True

    return run


@dataclass(frozen=True)
class Convolution:
    """A layer whose input, weights and result are contiguous in one layout: nchw or nhwc."""

    layer: Layer
    layout: str

    def to_torch(self, x: torch.Tensor) -> torch.Tensor:
        """The view that has its channels second."""
        return x.permute(0, 3, 1, 2) if self.layout == "nhwc" else x

    def from_torch(self, x: torch.Tensor) -> torch.Tensor:
        """The view in this layout."""
        return x.permute(0, 2, 3, 1) if self.layout == "nhwc" else x

    def apply(
        self, function: Function, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        """Calls one that takes the arguments of conv2d."""
        layer = self.layer
        window = [layer.stride] * 2, [layer.padding] * 2, [1, 1], layer.groups
        return self.from_torch(function(self.to_torch(x), self.to_torch(weights), bias, *window))

    def eager(self, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        """The bias and the ReLU each take a pass over the result."""
        return self.apply(torch.conv2d, x, weights, bias).relu_()

    def fused(self, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        """All in one call of cuDNN."""
        return self.apply(torch.cudnn_convolution_relu, x, weights, bias)

    def bare(self, x: torch.Tensor, weights: torch.Tensor, _bias: torch.Tensor) -> torch.Tensor:
        """With no bias or ReLU, so that no fused form could take less time."""
        return self.apply(torch.conv2d, x, weights, None)

    def peers(self) -> dict[str, Function]:
        """The first is the row's. cuDNN's depthwise kernel is spared the bias and the ReLU."""
        if self.layout == "nchw":
            return {"PyTorch": self.eager}
        return {"cuDNN": self.fused if self.layer.groups == 1 else self.bare, "PyTorch": self.eager}

    def shape(self, count: int, channels: int, size: int) -> tuple[int, ...]:
        """Of `count` square images or filters."""
        is_last = self.layout == "nhwc"
        return (count, size, size, channels) if is_last else (count, channels, size, size)

    def workload(self) -> Workload:
        """With normal operands, and the matmul's bound, doubled since a ReLU zeroes half."""
        layer = self.layer
        channels = f"{layer.inputs} " + (
            f"to {layer.outputs}" if layer.groups == 1 else "depthwise"
        )
        return Workload(
            f"{self.layout} {layer.size}x{layer.size}, {channels}, "
            f"{layer.taps}x{layer.taps}/{layer.stride}",
            "conv",
            "f16",
            [
                self.shape(BATCH, layer.inputs, layer.size),
                self.shape(layer.outputs, layer.inputs // layer.groups, layer.taps),
                (layer.outputs,),
            ],
            without_cudnn(self.eager),
            {
                "activation": "relu",
                "stride": layer.stride,
                "padding": layer.padding,
                "groups": layer.groups,
                "layout": self.layout,
            },
            is_normal=True,
            cancellation_error=2 * (layer.depth + 4) * torch.finfo(torch.float32).eps,
            has_bias=True,
            partial_references={} if layer.groups == 1 else {"cuDNN": without_cudnn(self.bare)},
        )


def row_of(settings: Settings, convolution: Convolution) -> Row:
    """Kiln gets the same plain weights as its peers, so any repacking is in its time."""
    workload = convolution.workload()
    peers = convolution.peers() if "PyTorch" in settings.peers else {}
    found = measure(settings, workload, peers)
    time, peer = found.times["Kiln"], next(iter(peers), None)
    notes: Notes = {f"{other}_us": round(found.times[other], 2) for other in peers if other != peer}
    if peer in workload.partial_references:
        notes["peer_lacks"] = "bias and ReLU"
    notes["TFLOP/s"] = round(convolution.layer.operations / time / 1e6)
    notes["error"] = f"{found.error:.2g}"
    peer_time = None if peer is None else found.times[peer]
    return Row(workload.name, time, peer, peer_time, notes | found.notes)


def rows(settings: Settings) -> Iterator[Row]:
    """Each layer and their mean, in each layout. A failure is raised after the other rows."""
    torch.backends.cudnn.benchmark = True
    failures = []

    def measured(layout: str) -> Iterator[Row]:
        for convolution in (Convolution(layer, layout) for layer in LAYERS):
            name = convolution.workload().name
            if settings.wants(name):
                try:
                    yield row_of(settings, convolution)
                except RuntimeError as error:
                    failures.append(f"{name}: {str(error).removeprefix(name + ': ')}")

    for layout in ("nhwc", "nchw"):
        yield from with_geometric_mean(f"{layout} convolutions", measured(layout))
    if failures:
        raise RuntimeError("\n".join(failures))
