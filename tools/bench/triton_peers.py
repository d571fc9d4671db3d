"""The lessons on tiles, written in Triton. Each is tuned over its tile sizes, warps and stages."""

# Triton's decorators have no types.
# mypy: allow-untyped-decorators

import math
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16)], key=["width"])
@triton.jit
def softmax_kernel(x: tl.tensor, y: tl.tensor, width: tl.constexpr) -> None:
    """One row for each program. The width is a power of two."""
    places = tl.program_id(0) * width + tl.arange(0, width)
    values = tl.load(x + places).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(y + places, (weights * (1 / tl.sum(weights, 0))).to(y.dtype.element_ty))


def tile_softmax(x: torch.Tensor) -> torch.Tensor:
    """Of a contiguous matrix."""
    y = torch.empty_like(x)
    softmax_kernel[(x.shape[0],)](x, y, x.shape[1])
    return y


def described(*tensors: torch.Tensor) -> list[TensorDescriptor]:
    """For TMA. Each configuration sets its own boxes."""
    return [TensorDescriptor.from_tensor(x.view(-1, x.shape[-1]), [1, 8]) for x in tensors]


def set_matmul_boxes(arguments: dict[str, Any]) -> None:
    """The result leaves in two halves, which saves the shared memory for one more stage."""
    arguments["a"].block_shape = [arguments["height"], arguments["depth"]]
    arguments["b"].block_shape = [arguments["width"], arguments["depth"]]
    arguments["c"].block_shape = [arguments["height"], arguments["width"] // 2]


@triton.autotune(
    [
        triton.Config(
            {"height": height, "width": width, "depth": 64, "band": band},
            num_warps=warps,
            num_stages=stages,
            pre_hook=set_matmul_boxes,
        )
        for height, width, band, warps, stages in [
            (128, 256, 8, 8, 3),
            (128, 256, 8, 8, 4),
            (128, 256, 16, 8, 4),
            (256, 128, 8, 8, 4),
            (128, 128, 8, 4, 5),
        ]
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    programs: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
    band: tl.constexpr,
) -> None:
    """Persistent, with its two loops flattened so that loads run on into the next tile."""
    down = tl.cdiv(m, height)
    across = tl.cdiv(n, width)
    # The stores count tiles for themselves, or they would hold up the next tile's first loads.
    stored = tl.program_id(0) - programs
    for tile in tl.range(tl.program_id(0), down * across, programs, flatten=True):
        row, column = place_of(tile, down, across, band)
        total = tl.zeros((height, width), tl.float32)
        for step in range(tl.cdiv(k, depth)):
            left = a.load([row * height, step * depth])
            total = tl.dot(left, b.load([column * width, step * depth]).T, total)
        stored += programs
        row, column = place_of(stored, down, across, band)
        first, second = total.reshape(height, 2, width // 2).permute(0, 2, 1).split()
        c.store([row * height, column * width], first.to(tl.bfloat16))
        c.store([row * height, column * width + width // 2], second.to(tl.bfloat16))


@triton.jit
def place_of(tile: tl.tensor, down: tl.tensor, across: tl.tensor, band: tl.constexpr) -> tl.tuple:
    """Tiles go down a band of rows and then across it."""
    top = tile // (band * across) * band
    rows = tl.minimum(down - top, band)
    return top + (tile - top * across) % rows, (tile - top * across) // rows


def tile_matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """With the rows of both along k."""
    c = a.new_empty(a.shape[0], b.shape[0])
    programs = torch.cuda.get_device_properties(0).multi_processor_count
    matmul_kernel[(programs,)](*described(a, b, c), *c.shape, a.shape[1], programs)
    return c


def set_attention_boxes(arguments: dict[str, Any]) -> None:
    """Each box has whole rows."""
    for name, rows in ("q", "queries"), ("k", "keys"), ("v", "keys"), ("o", "queries"):
        arguments[name].block_shape = [arguments[rows], arguments["width"]]


@triton.jit
def take_keys(
    state: tl.tuple,
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    scale: tl.tensor,
    mask: tl.tensor,
) -> tl.tuple:
    """One step of the running softmax."""
    total, peak, weight = state
    scores = tl.dot(query, key.T)
    if mask is not None:
        scores = tl.where(mask, scores, float("-inf"))
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    decay = tl.exp2(peak - new_peak)
    fresh = tl.exp2(scores * scale - new_peak[:, None])
    total = tl.dot(fresh.to(tl.bfloat16), value, total * decay[:, None])
    return total, new_peak, weight * decay + tl.sum(fresh, 1)


@triton.autotune(
    [
        triton.Config(
            {"queries": queries, "keys": keys},
            num_warps=warps,
            num_stages=stages,
            pre_hook=set_attention_boxes,
        )
        for queries, keys, warps, stages in [
            (128, 128, 8, 2),
            (128, 128, 8, 3),
            (128, 64, 8, 3),
            (128, 64, 4, 2),
            (64, 64, 4, 2),
            (64, 64, 4, 3),
        ]
    ],
    key=["length", "width"],
)
@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    width: tl.constexpr,
    queries: tl.constexpr,
    keys: tl.constexpr,
) -> None:
    """The programs with the most keys start first. The length is a multiple of every block."""
    start = (tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)) * length
    top = (tl.num_programs(1) - 1 - tl.program_id(1)) * queries
    query = q.load([start + top, 0])
    total = tl.zeros((queries, width), tl.float32)
    peak = tl.full((queries,), float("-inf"), tl.float32)
    weight = tl.zeros((queries,), tl.float32)
    for row in range(0, top, keys):
        key, value = k.load([start + row, 0]), v.load([start + row, 0])
        total, peak, weight = take_keys((total, peak, weight), query, key, value, scale, None)
    for row in tl.static_range(0, queries, keys):
        key, value = k.load([start + top + row, 0]), v.load([start + top + row, 0])
        mask = row + tl.arange(0, keys)[None, :] <= tl.arange(0, queries)[:, None]
        total, peak, weight = take_keys((total, peak, weight), query, key, value, scale, mask)
    o.store([start + top, 0], (total * (1 / weight)[:, None]).to(tl.bfloat16))


def tile_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Causal, on [heads, length, width], a few heads at a time."""
    heads, length, width = q.shape
    o = torch.empty_like(q)
    together = math.gcd(heads, 4)

    def grid(sizes: dict[str, int]) -> tuple[int, int, int]:
        return together, length // sizes["queries"], heads // together

    scale = math.log2(math.e) / math.sqrt(width)
    attention_kernel[grid](*described(q, k, v, o), length, scale, width)
    return o
