"""Products and convolutions of real models at a GPU's sizes, drawn from a seed, in classes."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

import model_shapes as small
from model_shapes import Convolution, Product, between

MOST_MULTIPLICATIONS = 3e11
# Of a factor or a result, so that several sets of them and a check in f64 fit the memory.
MOST_ELEMENTS = 6e8
WIDTHS = (768, 1024, 1536, 2048, 2560, 3072, 3584, 4096, 5120, 7168, 8192)
VOCABULARIES = (32000, 49152, 50304, 128256, 151936)


def layer(dice: Random, tokens: int) -> Product:
    """A projection of attention, with or without shared heads, or half a feed-forward block."""
    width = dice.choice(WIDTHS)
    hidden = dice.choice(
        (width, width * 3 // 2, 3 * width, 4 * width, 8 * width // 3 // 128 * 128, width * 7 // 2)
    )
    n, k = dice.choice(((hidden, width), (width, hidden)))
    return Product(tokens, n, k, stored=dice.choice(("MK, NK", "MK, NK", "MK, KN")))


def weight_gradient(dice: Random) -> Product:
    """It sums over the tokens. An adapter's has few tiles for its length."""
    forward = layer(dice, 8 * between(dice, 64, 4096))
    rows = dice.choice((forward.n, forward.n, 16, 64, 256))
    return Product(rows, forward.k, forward.m, stored="KM, KN")


def attention_product(dice: Random) -> Product:
    """The scores of some heads, or their weighted values."""
    heads, length = between(dice, 16, 1024), 8 * between(dice, 6, 256)
    width = dice.choice((64, 80, 96, 128))
    return dice.choice(
        (Product(length, length, width, heads), Product(length, width, length, heads, "MK, KN"))
    )


def tiny_products(dice: Random) -> Product:
    """As in geometry, or in a window's attention."""
    m, n, k = (between(dice, 3, 32) for _ in range(3))
    return Product(m, n, k, between(dice, 1e3, 2e5), dice.choice(("MK, NK", "MK, KN")))


def misaligned_product(dice: Random) -> Product:
    """Some rows start at no multiple of 16 bytes, as with 197 patches or 50,257 words."""
    length, heads = between(dice, 49, 600) | 1, between(dice, 16, 768)
    m, n, k = (between(dice, 500, 6000) for _ in range(3))
    return dice.choice(
        (
            Product(m, n | 1, k | 1),
            Product(between(dice, 1, 2048), 50257, dice.choice(WIDTHS[:4])),
            Product(length, length, 64, heads),
            Product(length, 64, length, heads, "MK, KN"),
        )
    )


def large_product(dice: Random) -> Product:
    """As in a solver, in any order."""
    m, n, k = (8 * between(dice, 128, 768) for _ in range(3))
    return Product(m, n, k, stored=dice.choice(("MK, NK", "MK, KN", "KM, KN")))


def tall_product(dice: Random) -> Product:
    """Many points, each with a few features."""
    return Product(between(dice, 5e4, 4e6), 8 * between(dice, 1, 16), 8 * between(dice, 1, 32))


def large_image_layer(dice: Random) -> Convolution:
    """As in a U-Net or a detector. The last layer of a decoder has three channels."""
    side, channels = between(dice, 20, 512), dice.choice((32, 48, 64, 80, 128, 192, 320, 640))
    outputs, stride = dice.choice(((channels, 1), (channels, 1), (2 * channels, 2), (3, 1)))
    return Convolution(1, (side, side), channels, outputs, 3, stride)


def batched(draw: Callable[[Random], Convolution], most: int) -> Callable[[Random], Convolution]:
    """In batches from 1, and with no bias, which the peer would add in a second pass."""
    return lambda dice: dataclasses.replace(
        draw(dice), batch=between(dice, 1, most), has_bias=False
    )


@dataclass(frozen=True)
class ProblemClass:
    """Its problems take the dtypes in turn."""

    count: int
    dtypes: Sequence[str]
    draw: Callable[[Random], Product | Convolution]


HALVES = "bf16", "f16"
PRODUCTS = {
    "decode layers": ProblemClass(20, ["bf16"], lambda dice: layer(dice, between(dice, 1, 64))),
    "prefill layers": ProblemClass(30, ["bf16"], lambda dice: layer(dice, between(dice, 65, 8192))),
    "vocabulary heads": ProblemClass(
        10,
        ["bf16"],
        lambda dice: Product(
            between(dice, 1, 1024), dice.choice(VOCABULARIES), dice.choice(WIDTHS[:8])
        ),
    ),
    "weight gradients": ProblemClass(16, ["bf16"], weight_gradient),
    "attention products": ProblemClass(16, HALVES, attention_product),
    "tiny products": ProblemClass(12, [*HALVES, "f32"], tiny_products),
    "tall products": ProblemClass(12, [*HALVES, "f32"], tall_product),
    "misaligned products": ProblemClass(12, HALVES, misaligned_product),
    "large products of f32": ProblemClass(8, ["f32"], large_product),
    "layers of f32": ProblemClass(10, ["f32"], lambda dice: layer(dice, between(dice, 1, 512))),
    "products of f64": ProblemClass(8, ["f64"], large_product),
}
CONVOLUTIONS = {
    "ResNet layers": ProblemClass(16, HALVES, batched(small.resnet_layer, 256)),
    "first layers": ProblemClass(10, HALVES, batched(small.first_layer, 128)),
    "large images": ProblemClass(16, HALVES, batched(large_image_layer, 16)),
    "grouped layers": ProblemClass(14, HALVES, batched(small.grouped_layer, 128)),
    "sound and volumes": ProblemClass(10, HALVES, batched(small.sound_or_volume_layer, 16)),
}


def largest_tensor(problem: Product | Convolution) -> int:
    """In elements."""
    if isinstance(problem, Product):
        m, n, k = problem.m, problem.n, problem.k
        return problem.batch * max(m * k, n * k, m * n)
    return problem.batch * math.prod(problem.image) * max(problem.inputs, problem.outputs)


def problems(title: str, seed: int) -> Iterator[tuple[str, Product | Convolution]]:
    """One class's problems, each with its dtype."""
    dice = Random(f"{title} {seed}")
    kind = (PRODUCTS | CONVOLUTIONS)[title]
    drawn = 0
    while drawn < kind.count:
        problem = kind.draw(dice)
        if (
            problem.multiplications <= MOST_MULTIPLICATIONS
            and largest_tensor(problem) <= MOST_ELEMENTS
        ):
            yield kind.dtypes[drawn % len(kind.dtypes)], problem
            drawn += 1
