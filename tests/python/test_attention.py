"""Attention and paged attention. The devices with no GPU take a few small problems."""

import math
import os

import numpy as np
import pytest
import torch
from attention_checks import check
from attention_problems import Drawer, Problem, Sequence, stripes, whole
from devices import GPU, finish, on

import kiln

# For each device: its seeds, its longest sequence and its widths.
DRAWS = {
    "sim": ("0:30", 160, (8, 24, 64)),
    "sim:sm_80": ("30:42", 100, (8, 128, 256)),
    "sim:sm_75": ("42:46", 80, (8, 192)),
    "cpu": ("50:58", 300, (8, 80)),
    "cuda": ("0:300", 900, (8, 40, 64, 128, 192, 256)),
}


@pytest.fixture(params=["sim", GPU])
def hopper(request):
    with on(request.param):
        yield


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def operands(queries, keys, heads=2, shared_heads=2, batch=1, width=16):
    cached = [randn(batch, shared_heads, keys, width) for _ in "kv"]
    return randn(batch, heads, queries, width), *cached


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


@pytest.mark.parametrize("device", [*list(DRAWS)[:-1], GPU])
def test_random_problems_agree_with_plain_products(device):
    seeds, longest, widths = DRAWS[device]
    first, stop = map(int, os.environ.get("KILN_RANDOM_PROBLEMS", seeds).split(":"))
    with on(device):
        for seed in range(first, stop):
            problem = Drawer(seed, "cuda" if device == "cuda" else "cpu", longest, widths).problem()
            check(problem, backward=None if problem.cache else {})


def test_a_causal_query_is_level_with_the_last_key(hopper):
    q, k = torch.zeros(1, 1, 2, 8), torch.zeros(1, 1, 4, 8)
    v = torch.tensor([1.0, 2, 6, 11])[:, None].expand(1, 1, 4, 8)
    for options, means in [
        ({"causal": True}, [3, 5]),
        ({"window": 2}, [19 / 3, 8.5]),
        ({"window": 2, "causal": True}, [4, 8.5]),
    ]:
        np.testing.assert_allclose(
            kiln.ops.attention(q, k, v, **options)[0, 0, :, 0].cpu(), means, 1e-6
        )


@pytest.mark.parametrize(
    "strategy",
    [
        "blocks,cubes=9",
        "blocks,cubes=4,heads=2",
        "blocks,rows=64,keys=48,stages=1",
        "blocks,rows=192,keys=64",
        "blocks,rows=256,keys=80",
        "split,parts=5",
        "split,rows=32,parts=1",
        "general",
        "autotune",
    ],
)
def test_each_strategy_gives_the_same_bits_on_every_run(hopper, strategy):
    problem = whole(*operands(300, 310, heads=3, shared_heads=1), causal=True)
    check(problem, strategy=strategy)
    assert torch.equal(problem.run(strategy=strategy)[0], problem.run(strategy=strategy)[0])


ONE_PASS = {"unordered": True, "strategy": "one_pass"}


def gradients(q, k, v, gradient, **options):
    return whole(q, k, v, **options).run_backward(gradient)


@pytest.mark.parametrize(
    "strategy",
    ["blocks,cubes=3", "blocks,parts=3,heads=2", "blocks,rows=64,keys=48,queries=16", "autotune"],
)
def test_each_strategy_gives_the_same_gradients_on_every_run(hopper, strategy):
    problem = whole(*operands(200, 270, heads=4), causal=True)
    check(problem, backward={"strategy": strategy})
    gradient = problem.draw_gradient()
    first, second = (problem.run_backward(gradient, strategy=strategy) for _ in "12")
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize(
    ("width", "options"),
    [(64, {}), (128, {"causal": True}), (128, {"window": 37}), (24, {"visible": stripes})],
)
def test_an_unordered_backward_pass_gives_all_three_gradients_at_once(hopper, width, options):
    problem = whole(*operands(260, 150, shared_heads=1, width=width), **options)
    check(problem, backward=ONE_PASS)
    with pytest.raises(ValueError, match="one_pass needs unordered"):
        problem.run_backward(problem.q, strategy="one_pass")


def test_keys_past_the_last_add_nothing_to_an_unordered_gradient(hopper):
    q, k, v = operands(20, 30)
    q[..., 0], k[..., 0] = 30, -30  # A key of zeros would weigh e^225.
    check(whole(q, k, v), backward=ONE_PASS)


def test_gradients_are_right_where_a_bias_hides_every_key_with_the_lowest_number(hopper):
    q, k, v = operands(40, 50)
    bias = torch.zeros(40, 1).index_fill(0, torch.tensor(7), torch.finfo(torch.float32).min)
    gradient = torch.zeros_like(q).index_fill(2, torch.tensor(7), 1)
    assert (gradients(q, k, v, gradient, bias=bias)[2] == torch.tensor(1 / 50).bfloat16()).all()


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_huge_scores_are_rounded_alike_in_both_passes(device):
    with on(device):
        q, k, v = (x.float() for x in operands(40, 40, width=72))
        best = (q.double() @ k.double().mT).argmax(3)
        wanted = torch.zeros_like(v).scatter_add(2, best[..., None].expand_as(v), v)
        torch.testing.assert_close(gradients(q * 2**16, k * 2**16, v, v)[2], wanted)


def test_widths_that_an_old_gpu_has_no_room_for_are_refused():
    q = torch.zeros(1, 1, 4, 256)
    with on("sim:sm_75"), pytest.raises(ValueError, match="widths of 256 and 256"):
        gradients(q, q, q, q)


@pytest.mark.parametrize("options", [{}, ONE_PASS])
@pytest.mark.parametrize("sizes", [{"queries": 0}, {"keys": 0}, {"heads": 0}, {"batch": 0}])
def test_with_no_score_the_gradients_are_zeros(hopper, sizes, options):
    q, k, v = operands(**{"queries": 5, "keys": 7} | sizes)
    out = [torch.full_like(x, math.nan) for x in (q, k, v)]
    problem = whole(q, k, v, mask=torch.ones(1, dtype=torch.bool))
    problem.run_backward(q, out=out, **options)
    assert not any(x.any() for x in out)


@pytest.mark.parametrize("queries", [1, 40])
def test_queries_that_see_no_key_give_zeros(hopper, queries):
    q, k, v = operands(queries, 50)
    for hiding in {"mask": torch.zeros(1, dtype=torch.bool)}, {"key_lengths": ints(0)}:
        result, logs = kiln.ops.attention(q, k, v * math.nan, log_sum_exp=True, **hiding)
        assert not result.any() and (logs == -math.inf).all()
    assert not kiln.ops.attention(q, k[:, :, :0], v[:, :, :0], bias=torch.zeros(0)).any()
    assert kiln.ops.attention(q[:, :, :0], k, v).shape == (1, 2, 0, 16)


@pytest.mark.parametrize("queries", [1, 40])
def test_huge_scores_and_biases_give_right_weights(hopper, queries):
    q, k, v = operands(queries, 600, width=8)
    k[..., 1:], k[..., 0], q[..., 0] = 0, torch.randn(600).sign() * 100, 100
    means = [v[0, h, k[0, h, :, 0] > 0].float().mean(0) for h in range(2)]
    result = kiln.ops.attention(q, k, v, scale=1).float()
    torch.testing.assert_close(result[0, :, -1], torch.stack(means), rtol=0.01, atol=0.002)
    lowest = torch.full((1,), torch.finfo(torch.float32).min)
    v[:, :, :88] += 5
    for options in {"bias": lowest}, {"score": lambda s, b, h, i, j: s - 3e38}:
        result = kiln.ops.attention(q, k, v, **options).float()
        torch.testing.assert_close(result[:, :, -1], v.float().mean(2), rtol=0.01, atol=0.002)


def test_a_function_sees_no_query_past_its_sequence(hopper):
    def score(s, b, h, i, j):
        return s + kiln.cast(1 // (i - 200), kiln.f32)

    q, k, v = operands(300, 4)
    finish(result := kiln.ops.attention(q, k, v, query_lengths=ints(4), score=score))
    assert result[:, :, :4].any() and not result[:, :, 4:].any()


def test_a_page_may_be_huge(hopper):
    pool = torch.ones(8).expand(1, 1, 2**26, 8)
    assert (kiln.ops.paged_attention(pool[:, :, :1], pool, pool, ints(0)[None], ints(5)) == 1).all()


def test_a_nan_reaches_only_its_own_query_or_sequence(hopper):
    q, k, v = operands(150, 150)
    q[:, :, 100] = k[:, :, 40:70] = v[:, :, 40:70] = math.nan
    ends = ints(40, 70, 150)
    result = kiln.ops.attention(q, k, v, query_ends=ends, key_ends=ends)
    assert result.isnan().any(3)[0, 1].nonzero().flatten().tolist() == [*range(40, 70), 100]


def test_blocks_that_a_mask_hides_are_never_read(hopper):
    q, k, v = operands(130, 512)
    problem = whole(q, k, v, visible=lambda b, h, i, j: (j < 100) | (j >= 400))
    check(problem)
    wanted = problem.run()[0]
    v[:, :, 128:384] = math.nan
    assert torch.equal(problem.run()[0], wanted)


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_mask_with_too_many_blocks_to_list_at_once_is_taken_in_rounds(device):
    heads, length = 8, 8200  # That is over 2^21 blocks of 16 by 16.
    options = {"visible": lambda b, h, i, j: j == (i + 40 * h) % length}
    with on(device):
        q, k, v = operands(length, length, heads, heads, width=8)
        options["strategy"] = "blocks,rows=16,keys=16"
        result, logs = kiln.ops.attention(q, k, v, log_sum_exp=True, **options)
        options["strategy"] += ",queries=16"
        *_, v_gradient = kiln.ops.attention_backward(q, k, v, result, logs, q, **options)
        for h in range(heads):
            assert torch.equal(result[0, h], v[0, h].roll(-40 * h, 0))
            assert torch.equal(v_gradient[0, h], q[0, h].roll(40 * h, 0))


def test_a_long_sequence_among_short_ones_is_cut_into_parts(hopper):
    q, k, v = operands(2, 700, heads=4, batch=3)
    lengths = [3, 700, 0]
    sequences = [Sequence(b, slice(0, 2), slice(0, n)) for b, n in enumerate(lengths)]
    check(Problem(q, k, v, sequences, {"key_lengths": ints(*lengths), "causal": True}))


def test_an_fp8_cache_takes_queries_beyond_the_range_of_f16(hopper):
    q, k, v = operands(3, 64, shared_heads=1)
    k, v = (x.to(torch.float8_e4m3fn) for x in (k, v))
    cache = k.view(4, 1, 16, 16), v.view(4, 1, 16, 16), ints(0, 1, 2, 3)[None], ints(64)
    for size in 2.0**-60, 2.0**60:
        problem = whole(q * size, k.float(), v.float(), scale=0.25 / size)
        problem.cache = cache
        check(problem)


def test_pages_before_the_window_may_be_gone(hopper):
    q, k, v = operands(1, 64, shared_heads=1)
    cache = [x.view(4, 1, 16, 16) for x in (k, v)] + [ints(-1, -1, 2, 3)[None], ints(64)]
    check(Problem(q, k, v, [Sequence(0, slice(0, 1), slice(0, 64))], {"window": 30}, tuple(cache)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_lengths": [41]}, "length of a sequence"),
        ({"query_lengths": [-1]}, "length of a sequence"),
        ({"query_ends": [30, 20], "key_ends": [20, 40]}, "ends of the sequences"),
        ({"query_ends": [20, 40], "key_ends": [20, 2**31 - 1]}, "ends of the sequences"),
    ],
)
def test_a_length_out_of_range_is_a_fault_that_the_device_survives(hopper, options, message):
    q, k, v = operands(40, 40)
    with pytest.raises(kiln.Error, match=message):
        finish(kiln.ops.attention(q, k, v, **{name: ints(*x) for name, x in options.items()}))
    check(whole(q, k, v))


@pytest.mark.parametrize(("pages", "page"), [(4, -1), (4, 4), (4, 2**31 - 1), (0, 0)])
def test_a_page_out_of_range_is_a_fault(hopper, pages, page):
    pool = randn(pages, 1, 16, 16)
    with pytest.raises(kiln.Error, match="names a page of the cache"):
        finish(
            kiln.ops.paged_attention(randn(1, 2, 1, 16), pool, pool, ints(1, page)[None], ints(17))
        )


WRONG_CALLS = {
    r"heads divide.*\[1, 3, 4, 16\]": lambda q, k, v: (randn(1, 3, 4, 16), k, v, {}),
    r"one width.*\[1, 2, 4, 8\]": lambda q, k, v: (q[..., :8], k, v, {}),
    "multiples of 8": lambda q, k, v: (q, k, v[..., :12], {}),
    "one dtype.*f16": lambda q, k, v: (q, k.half(), v.half(), {}),
    "f16, bf16 or f32": lambda q, k, v: (q.double(), k.double(), v.double(), {}),
    "differ only in their width": lambda q, k, v: (q, k, v[:, :, :3], {}),
    r"\[batch, heads, length, width\]": lambda q, k, v: (q[0], k[0], v[0], {}),
    r"broadcasts to \[1, 2, 4, 5\]": lambda q, k, v: (q, k, v, {"bias": randn(4, 4)}),
    "give floats as the bias": lambda q, k, v: (q, k, v, {"mask": randn(5)}),
    "window.*from 1": lambda q, k, v: (q, k, v, {"window": 0}),
    "positive soft_cap": lambda q, k, v: (q, k, v, {"soft_cap": 0}),
    "finite scale": lambda q, k, v: (q, k, v, {"scale": math.inf}),
    r"key_lengths.*\[1\]": lambda q, k, v: (q, k, v, {"key_lengths": ints(1, 2)}),
    "together": lambda q, k, v: (q, k, v, {"query_ends": ints(4)}),
    "gives one f32, and not i32": lambda q, k, v: (q, k, v, {"score": lambda s, b, h, i, j: j}),
    "overlap": lambda q, k, v: (q, k, v, {"out": q}),
    "multiples of 16": lambda q, k, v: (q, k, v, {"strategy": "blocks,keys=20"}),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_a_wrong_call_is_refused_with_its_values(message):
    *given, options = WRONG_CALLS[message](*operands(4, 5))
    with pytest.raises(ValueError, match=message):
        kiln.ops.attention(*given, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"result": randn(1, 2, 4, 8)}, r"a result of bf16 \[1, 2, 4, 16\]"),
        ({"logs": randn(1, 2, 4)}, r"a log-sum-exp of f32 \[1, 2, 4\]"),
        ({"gradient": torch.zeros(1, 2, 4, 16)}, "a gradient of bf16"),
        ({"score": lambda s, b, h, i, j: s}, "score and score_derivative together"),
    ],
)
def test_a_wrong_backward_call_is_refused_with_its_values(changes, message):
    q, k, v = operands(4, 5)
    given = {"result": q, "logs": torch.zeros(1, 2, 4), "gradient": q, "score": None} | changes
    score = given.pop("score")
    with pytest.raises(ValueError, match=message):
        kiln.ops.attention_backward(q, k, v, *given.values(), score=score)
