"""Problems of attention, and random ones."""

import math
import random
from dataclasses import dataclass, field

import torch

import kiln


@dataclass
class Sequence:
    """Where one lies in the tensors."""

    batch: int
    queries: slice
    keys: slice

    @property
    def rows(self):
        return self.batch, slice(None), self.queries

    @property
    def cached(self):
        return self.batch, slice(None), self.keys


@dataclass
class Problem:
    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    sequences: list
    options: dict = field(default_factory=dict)
    # The operands of paged_attention after q, if the keys and the values are also in pages.
    cache: tuple = ()

    def run(self, **more):
        options = self.options | more
        if self.cache:
            return kiln.ops.paged_attention(self.q, *self.cache, log_sum_exp=True, **options)
        return kiln.ops.attention(self.q, self.k, self.v, log_sum_exp=True, **options)

    def run_backward(self, gradient, **more):
        results = self.run()
        if "score" in self.options:
            more["score_derivative"] = DERIVATIVES[self.options["score"]]
        operands = self.q, self.k, self.v, *results, gradient
        return kiln.ops.attention_backward(*operands, **self.options | more)

    def draw_gradient(self):
        """It is NaN where no sequence has a query."""
        gradient = self.q.new_full((*self.q.shape[:3], self.v.shape[3]), math.nan)
        for sequence in self.sequences:
            gradient[sequence.rows].normal_()
        return gradient

    def __str__(self):
        def shown(x):
            return f"{x.dtype} {tuple(x.shape)} {x.stride()}" if torch.is_tensor(x) else x

        options = {name: shown(value) for name, value in self.options.items()}
        tensors = [shown(x) for x in (self.q, self.k, self.v, *self.cache)]
        return f"{tensors} {options} {self.sequences}"


def whole(q, k, v, **options):
    """A problem whose sequences fill the tensors."""
    spans = slice(0, q.shape[2]), slice(0, k.shape[2])
    return Problem(q, k, v, [Sequence(b, *spans) for b in range(q.shape[0])], options)


def like(x, y):
    """`x` in the dtype of `y`, for tensors and for a kernel's values."""
    return x.to(y.dtype) if torch.is_tensor(x) else kiln.cast(x, y.dtype)


def alibi(score, sequence, head, query, key, slope, *others):
    return score - like(slope, score) * like(abs(query - key), score)


def softened(score, *place):
    return alibi(score / (1 + abs(score)), *place)


DERIVATIVES = {
    alibi: lambda score, *place: score * 0 + 1,
    softened: lambda score, *place: 1 / ((1 + abs(score)) * (1 + abs(score))),
}


def sinks_and_window(sequence, head, query, key, *extras):
    return (key < 3) | (abs(query - key) < 20)


def stripes(sequence, head, query, key, *extras):
    return (key // 70 + head + sequence) % 2 == 0


class Drawer:
    """`longest` bounds the lengths. What no sequence owns is NaN."""

    def __init__(self, seed, device, longest, widths):
        self.dice, self.device, self.longest = random.Random(seed), device, longest
        torch.manual_seed(seed)
        self.dtype = self.pick(torch.bfloat16, torch.bfloat16, torch.float16, torch.float32)
        self.batch, self.shared_heads = self.pick(1, 2, 3), self.pick(1, 2)
        self.heads = self.shared_heads * self.pick(1, 1, 2, 3)
        self.width = self.pick(*widths)
        self.value_width = self.pick(self.width, self.width, self.pick(*widths))

    def pick(self, *choices):
        return self.dice.choice(choices)

    def chance(self, one_in):
        return self.dice.randrange(one_in) == 0

    def length(self):
        return self.pick(self.dice.randint(1, 9), *[self.dice.randint(1, self.longest)] * 3)

    def tensor(self, batch, heads, length, width, dtype=None):
        def draw(*shape):
            return torch.randn(shape, device=self.device).to(dtype or self.dtype)

        return self.pick(
            *[lambda: draw(batch, heads, length, width)] * 3,
            *[lambda: draw(batch, length, 3, heads, width)[:, :, 1].transpose(1, 2)] * 3,
            lambda: draw(batch, heads, length, width + 1)[..., 1:],
            lambda: draw(batch, heads, width, length).mT,
        )()

    def counts(self, values):
        return torch.tensor(values, dtype=self.pick(torch.int32, torch.int64), device=self.device)

    def plain(self, batch, queries, keys):
        q = self.tensor(batch, self.heads, queries, self.width)
        k = self.tensor(batch, self.shared_heads, keys, self.width)
        return whole(q, k, self.tensor(batch, self.shared_heads, keys, self.value_width))

    def dense(self):
        queries = self.length()
        return self.plain(self.batch, queries, self.pick(queries, self.length()))

    def shorten(self, problem, axis, tensors):
        lengths = []
        for sequence in problem.sequences:
            most = getattr(sequence, axis).stop
            lengths.append(self.pick(0, most, *[self.dice.randint(0, most)] * 4))
            setattr(sequence, axis, slice(0, lengths[-1]))
            for x in tensors:
                x[sequence.batch, :, lengths[-1] :] = math.nan
        return self.counts(lengths)

    def padded(self):
        problem = self.dense()
        problem.options["key_lengths"] = self.shorten(problem, "keys", [problem.k, problem.v])
        if self.chance(2):
            problem.options["query_lengths"] = self.shorten(problem, "queries", [problem.q])
        return problem

    def packed(self):
        problem = self.plain(1, self.length() + 3, self.length() + 3)
        ends, spans = {}, []
        for name, tensors in ("query_ends", [problem.q]), ("key_ends", [problem.k, problem.v]):
            own = sorted(self.dice.randint(0, tensors[0].shape[2]) for _ in range(self.batch + 1))
            ends[name] = self.counts(own)
            spans.append(list(map(slice, [0, *own], own)))
            for x in tensors:
                x[:, :, own[-1] :] = math.nan
        problem.sequences = [Sequence(0, *each) for each in zip(*spans, strict=True)]
        problem.options = ends
        return problem

    def paged(self):
        tokens = self.pick(1, 5, 16, 64)
        most = math.ceil(self.length() / tokens)
        problem = self.plain(self.batch, self.pick(1, 1, 2, 7), most * tokens)
        lengths = self.shorten(problem, "keys", [problem.k, problem.v])
        table = torch.randperm(self.batch * most + 2, device=self.device)[2:].view(self.batch, most)
        dtype = self.pick(self.dtype, self.dtype, torch.float8_e4m3fn, torch.float8_e5m2)
        pools = []
        for name, scale in ("k", "key_scale"), ("v", "value_scale"):
            stored = getattr(problem, name).to(dtype).float()
            pool = stored.new_full((table.numel() + 2, tokens, *stored.shape[1::2]), math.nan)
            pool[table] = stored.unflatten(2, (most, tokens)).movedim(1, 3)
            pools.append(
                self.pick(torch.clone, torch.Tensor.contiguous)(pool.to(dtype).transpose(1, 2))
            )
            if dtype != self.dtype:
                problem.options[scale] = torch.rand(self.shared_heads, device=self.device) + 0.5
                stored = stored.double() * problem.options[scale][:, None, None]
            setattr(problem, name, stored)
        for row, length in zip(table, lengths.tolist(), strict=True):
            row[math.ceil(length / tokens) :] = -1
        problem.cache = *pools, table.to(lengths.dtype), lengths
        return problem

    def add_variant(self, problem):
        def over_scores():
            sizes = *problem.q.shape[:3], problem.k.shape[2]
            return torch.randn([self.pick(1, n, n) for n in sizes], device=self.device)

        makers = {
            "causal": (2, lambda: True),
            "window": (3, self.length),
            "scale": (5, lambda: self.pick(0.3, 0.0, -0.1)),
            "soft_cap": (6, lambda: self.pick(2.0, 30.0)),
            "bias": (6, lambda: over_scores().to(self.pick(self.dtype, torch.float32))),
            "mask": (6, lambda: over_scores() > self.pick(-4, 0, 2)),
            "score": (6, lambda: self.pick(alibi, softened)),
            "visible": (5, lambda: self.pick(sinks_and_window, stripes)),
        }
        problem.options |= {name: make() for name, (n, make) in makers.items() if self.chance(n)}
        if "score" in problem.options:
            problem.options["extras"] = [torch.rand(self.heads, 1, 1, device=self.device) / 16]
        return problem

    def problem(self):
        kinds = self.dense, self.dense, self.padded, self.packed, self.paged
        return self.add_variant(self.pick(*kinds)())
