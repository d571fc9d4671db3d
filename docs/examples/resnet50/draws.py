"""The seeded network and images of network.cpp, with each batch norm still apart from its layer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

BLOCKS_BY_STAGE = 3, 4, 6, 3
EXPANSION = 4
COLOURS = 3
CLASSES = 1000
EPSILON = 1e-5
BRANCH_GAIN = 0.3
PROJECTION_GAIN = 0.7


@dataclass
class Layer:
    """A convolution by [outputs, inputs, taps, taps], padded by taps // 2, and a batch norm."""

    weights: Floats
    stride: int
    gamma: Floats
    beta: Floats
    mean: Floats
    variance: Floats


@dataclass
class Network:
    """A block has three layers, and may have a fourth for its shortcut."""

    stem: Layer
    blocks: list[list[Layer]]
    classifier: Floats
    classifier_bias: Floats


class Draws:
    """The order of the calls decides their values. The network comes first, and then the images."""

    def __init__(self) -> None:
        self.lists = 0

    def uniform(self, shape: tuple[int, ...], low: float, high: float) -> Floats:
        """As in draws.hpp."""
        self.lists += 1
        bits = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(self.lists << 32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        fractions = (bits >> np.uint64(40)).astype(np.float64) / 2**24
        return np.asarray(low + (high - low) * fractions, np.float32).reshape(shape)

    def weights(self, *shape: int) -> Floats:
        """The outputs come first."""
        limit = math.sqrt(6 / math.prod(shape[1:]))
        return self.uniform(shape, -limit, limit)

    def layer(
        self, inputs: int, outputs: int, taps: int = 1, stride: int = 1, gain: float = 1
    ) -> Layer:
        """`gain` is the mean of the batch norm's weights."""
        return Layer(
            self.weights(outputs, taps, taps, inputs).transpose(0, 3, 1, 2),
            stride,
            gamma=self.uniform((outputs,), 0.7 * gain, 1.3 * gain),
            beta=self.uniform((outputs,), -0.2, 0.2),
            mean=self.uniform((outputs,), -0.3, 0.3),
            variance=self.uniform((outputs,), 0.6, 1.6),
        )

    def block(self, inputs: int, width: int, stride: int) -> list[Layer]:
        """A bottleneck."""
        outputs = EXPANSION * width
        layers = [
            self.layer(inputs, width),
            self.layer(width, width, taps=3, stride=stride),
            self.layer(width, outputs, gain=BRANCH_GAIN),
        ]
        if inputs != outputs:
            layers.append(self.layer(inputs, outputs, stride=stride, gain=PROJECTION_GAIN))
        return layers

    def network(self, width: int) -> Network:
        """The stem has `width` channels."""
        stem = self.layer(COLOURS, width, taps=7, stride=2)
        blocks, channels = [], width
        for stage, count in enumerate(BLOCKS_BY_STAGE):
            for block in range(count):
                stride = 2 if stage > 0 and block == 0 else 1
                blocks.append(self.block(channels, width << stage, stride))
                channels = EXPANSION * (width << stage)
        classifier = self.weights(CLASSES, channels)
        return Network(stem, blocks, classifier, self.uniform((CLASSES,), -1, 1))

    def images(self, count: int, size: int) -> NDArray[np.float16]:
        """[count, 3, size, size], with the channels last in memory."""
        backgrounds = self.uniform((count, 1, 1, COLOURS), -2, 2)
        noise = self.uniform((count, size, size, COLOURS), -1, 1)
        return (noise + backgrounds).astype(np.float16).transpose(0, 3, 1, 2)
