"""Problems with the shapes of real models' layers, drawn from a seed, in classes.

The sizes suit a few cores: no problem has more than a few billion multiplications.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from rows import shape_text

MOST_MULTIPLICATIONS = 2.5e9
WIDTHS = (384, 512, 576, 768, 896, 1024, 1280, 1536, 2048)
VOCABULARIES = (30522, 32000, 49152, 50257)


@dataclass(frozen=True)
class Product:
    """`stored` gives each factor's axes in memory order. A linear layer's is "MK, NK"."""

    m: int
    n: int
    k: int
    batch: int = 1
    stored: str = "MK, NK"

    @property
    def multiplications(self) -> int:
        """Each has one addition with it."""
        return self.batch * self.m * self.n * self.k

    def __str__(self) -> str:
        sizes = (self.batch,) * (self.batch > 1) + (self.m, self.n, self.k)
        return f"{shape_text(sizes)} {self.stored}"


@dataclass(frozen=True)
class Convolution:
    """Channels are last. A filter is padded by half its size, unless it moves by all of it."""

    batch: int
    image: tuple[int, ...]
    inputs: int
    outputs: int
    filter: int
    stride: int = 1
    groups: int = 1
    has_bias: bool = True

    @property
    def padding(self) -> int:
        """On each side."""
        return 0 if self.stride == self.filter else self.filter // 2

    @property
    def multiplications(self) -> int:
        """Each has one addition with it."""
        taps = math.prod(side // self.stride * self.filter for side in self.image)
        return self.batch * taps * self.inputs * self.outputs // self.groups

    def __str__(self) -> str:
        groups = f" in {self.groups}" if self.groups > 1 else ""
        return (
            f"{shape_text((self.batch, *self.image))}, {self.inputs} to {self.outputs}{groups}, "
            f"{self.filter}/{self.stride}"
        )


@dataclass(frozen=True)
class RowWork:
    """An operation along the last axis of a matrix."""

    operation: str
    rows: int
    length: int

    @property
    def multiplications(self) -> int:
        """One for each element."""
        return self.rows * self.length

    def __str__(self) -> str:
        return f"{self.operation} {self.rows}x{self.length}"


@dataclass(frozen=True)
class TileProduct(Product):
    """By the tutorial's kernel on tiles."""


@dataclass(frozen=True)
class TileAttention:
    """Causal, by the tutorial's kernel on tiles."""

    heads: int
    length: int
    width: int

    @property
    def multiplications(self) -> int:
        """The mask hides half of the two products."""
        return self.heads * self.length**2 * self.width

    def __str__(self) -> str:
        return f"attention {shape_text((self.heads, self.length, self.width))}"


Problem = Product | Convolution | RowWork | TileAttention


def between(dice: Random, least: float, most: float) -> int:
    """Each doubling is as likely as any other."""
    return round(least * math.pow(most / least, dice.random()))


def layer(dice: Random, tokens: int) -> Product:
    """A projection of attention, or either half of a feed-forward block."""
    width = dice.choice(WIDTHS)
    hidden = dice.choice((width, 3 * width, 4 * width, 8 * width // 3 // 64 * 64))
    n, k = dice.choice(((hidden, width), (width, hidden)))
    return Product(tokens, n, k, stored=dice.choice(("MK, NK", "MK, NK", "MK, KN")))


def weight_gradient(dice: Random) -> Product:
    """It sums over the tokens."""
    forward = layer(dice, between(dice, 64, 2048))
    return Product(forward.n, forward.k, forward.m, stored="KM, KN")


def tile_layer(dice: Random) -> TileProduct:
    """With at least one tile's rows."""
    product = layer(dice, between(dice, 128, 1024))
    return TileProduct(product.m, product.n, product.k)


def tile_attention(dice: Random) -> TileAttention:
    """Over a whole prompt."""
    return TileAttention(between(dice, 6, 32), between(dice, 128, 2048), dice.choice((64, 128)))


def attention_product(dice: Random) -> Product:
    """The scores of some heads, or their weighted values."""
    heads, length, width = between(dice, 6, 96), between(dice, 32, 600), dice.choice((32, 64, 128))
    return dice.choice(
        (Product(length, length, width, heads), Product(length, width, length, heads, "MK, KN"))
    )


def resnet_layer(dice: Random) -> Convolution:
    """One of a bottleneck's three, in any stage."""
    stage = dice.randrange(4)
    side, channels = dice.choice((56, 64)) >> stage, 64 << stage
    inputs, outputs, size, stride = dice.choice(
        (
            (channels, channels, 3, 1),
            (channels, 2 * channels, 3, 2),
            (4 * channels, channels, 1, 1),
            (channels, 4 * channels, 1, 1),
        )
    )
    return Convolution(between(dice, 1, 16), (side, side), inputs, outputs, size, stride)


def first_layer(dice: Random) -> Convolution:
    """That of a ResNet, a MobileNet, a ConvNeXt or a vision transformer."""
    outputs, size, stride = dice.choice(((64, 7, 2), (32, 3, 2), (96, 4, 4), (768, 16, 16)))
    side = dice.choice((224, 256, 384))
    return Convolution(between(dice, 1, 8), (side, side), 3, outputs, size, stride)


def large_image_layer(dice: Random) -> Convolution:
    """As in a U-Net or a detector."""
    side, channels = between(dice, 20, 160), dice.choice((16, 32, 48, 80, 128, 192, 320))
    outputs = channels * dice.choice((1, 2))
    return Convolution(between(dice, 1, 2), (side, side), channels, outputs, 3, dice.choice((1, 2)))


def grouped_layer(dice: Random) -> Convolution:
    """A MobileNet's or a ConvNeXt's depthwise filter, or a ResNeXt's 32 groups."""
    stage = dice.randrange(4)
    channels, size, stride, each = dice.choice(
        ((144, 3, 1, 1), (96, 3, 2, 1), (120, 5, 1, 1), (96, 7, 1, 1), (128, 3, 1, 4 << stage))
    )
    channels <<= stage
    image = (56 >> stage,) * 2
    return Convolution(
        between(dice, 1, 8), image, channels, channels, size, stride, channels // each
    )


def sound_or_volume_layer(dice: Random) -> Convolution:
    """With one spatial axis, or three."""
    channels = dice.choice((32, 64, 80, 128, 256, 384))
    if dice.random() < 0.5:
        size, stride = dice.choice(((3, 1), (3, 2), (7, 1)))
        return Convolution(1, (between(dice, 500, 8000),), channels, 2 * channels, size, stride)
    side = between(dice, 8, 32)
    return Convolution(1, (between(dice, 4, 16), side, side), channels, channels, 3)


def row_work(dice: Random, length: int) -> RowWork:
    """From 2^16 to 2^23 elements."""
    operation = dice.choice(("softmax", "log_softmax", "layer_norm", "rms_norm", "gelu"))
    return RowWork(operation, max(between(dice, 2**16, 2**23) // length, 1), length)


Draw = Callable[[Random], Problem]

# Each class, with the number of its problems.
CLASSES: dict[str, tuple[int, Draw]] = {
    "decode layers": (16, lambda dice: layer(dice, between(dice, 1, 16))),
    "vocabulary heads": (
        4,
        lambda dice: Product(
            between(dice, 1, 16), dice.choice(VOCABULARIES), dice.choice(WIDTHS[:5])
        ),
    ),
    "prefill layers": (20, lambda dice: layer(dice, between(dice, 17, 1024))),
    "weight gradients": (8, weight_gradient),
    "attention products": (10, attention_product),
    "tall products": (
        6,
        lambda dice: Product(
            between(dice, 5e3, 1e5), between(dice, 8, 128), between(dice, 16, 256)
        ),
    ),
    "ResNet layers": (12, resnet_layer),
    "first layers": (4, first_layer),
    "large images": (6, large_image_layer),
    "grouped layers": (8, grouped_layer),
    "sound and volumes": (4, sound_or_volume_layer),
    "short rows": (16, lambda dice: row_work(dice, between(dice, 32, 600))),
    "long rows": (16, lambda dice: row_work(dice, dice.choice((*WIDTHS[3:], 4096, *VOCABULARIES)))),
    "layers on tiles": (12, tile_layer),
    "attention on tiles": (8, tile_attention),
}


def problems(title: str, seed: int) -> Iterator[tuple[str, Problem]]:
    """One class's problems, each with its dtype. Half are f32, and half bf16."""
    dice = Random(f"{title} {seed}")
    count, draw = CLASSES[title]
    while count > 0:
        if (problem := draw(dice)).multiplications <= MOST_MULTIPLICATIONS:
            count -= 1
            yield ("f32", "bf16")[count % 2], problem
