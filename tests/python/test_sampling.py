"""sample and the random fills, against their exact distributions."""

import math

import numpy as np
import pytest
import torch
from devices import GPU, finish, on

import kiln.torch


@pytest.fixture(params=["sim", GPU])
def hopper(request):
    torch.manual_seed(1)
    with on(request.param):
        yield


@pytest.fixture(params=["cpu", GPU])
def fast(request):
    torch.manual_seed(1)
    with on(request.param):
        yield


def exact_distribution(logits, temperature=1.0, top_k=0, top_p=1.0):
    row = logits.double().cpu().numpy()
    order = np.argsort(-row, kind="stable")[: top_k or None]
    weights = np.exp((row[order] - row.max()) / temperature)
    weights[np.cumsum(weights) - weights >= top_p * weights.sum()] = 0
    chances = np.zeros(len(row))
    chances[order] = weights / weights.sum()
    return chances


def check_counts(counts, chances):
    """A chi-square test, at about four standard deviations. Rare outcomes count as one."""
    assert not counts[chances == 0].any()
    wanted = chances * counts.sum()
    is_rare = wanted < 5
    got, wanted = (np.append(x[~is_rare], x[is_rare].sum()) for x in (counts, wanted))
    freedom = np.count_nonzero(wanted) - 1
    assert ((got - wanted) ** 2 / wanted.clip(1)).sum() <= freedom + 4 * math.sqrt(2 * freedom) + 5


def check_draws(tokens, logits, **settings):
    check_counts(
        np.bincount(tokens.cpu(), minlength=len(logits)), exact_distribution(logits, **settings)
    )


SETTINGS = [
    {},
    {"temperature": 0.5},
    {"top_k": 7},
    {"top_p": 0.3},
    {"temperature": 2.0, "top_k": 30, "top_p": 0.8},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("length", "draws"), [(50, 20000), (300, 20000), (20000, 2000)])
def test_draws_have_the_exact_distribution_even_among_ties(fast, length, draws, settings):
    logits = (torch.randn(length) * 3).round()
    check_draws(
        kiln.ops.sample(logits.expand(draws, length), seed=5, **settings), logits, **settings
    )


@pytest.mark.parametrize(("rows", "length"), [(40, 200), (2, 8200), (17, 8200)])
def test_each_size_of_team_draws_only_tokens_that_are_left(hopper, rows, length):
    logits, settings = torch.randn(length).bfloat16(), {"top_k": 9, "top_p": 0.5}
    tokens = kiln.ops.sample(logits.expand(rows, length), **settings)
    assert exact_distribution(logits, **settings)[tokens.cpu()].all()
    assert torch.equal(tokens, kiln.ops.sample(logits.expand(rows, length), **settings))


@pytest.mark.parametrize("device", [GPU])
def test_a_captured_draw_from_one_long_row_is_new_at_each_replay(device):
    with on(device):
        logits, state = torch.randn(128256) * 4, torch.tensor([3, 0])
        settings = {"top_k": 40, "top_p": 0.9}
        kiln.ops.sample(logits, state=state, **settings)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            token = kiln.ops.sample(logits, state=state, **settings)
        tokens = [graph.replay() or token.clone() for _ in range(4000)]
        check_draws(torch.stack(tokens), logits, **settings)
        assert state.tolist() == [3, 4001]


def test_logits_whose_difference_overflows_keep_their_distribution(fast):
    logits = torch.tensor([3e38, -3e38])
    check_draws(kiln.ops.sample(logits.expand(4000, 2), temperature=3e38), logits, temperature=3e38)


def test_each_row_may_have_its_own_settings(fast):
    logits = torch.randn(100)
    each = [{"temperature": 1.0, "top_k": 0, "top_p": 1.0} | settings for settings in SETTINGS]
    columns = {
        f"{name}s": torch.tensor([own[name] for own in each]).expand(5000, -1) for name in each[0]
    }
    tokens = kiln.ops.sample(logits.expand(5000, len(each), 100), **columns)
    for column, settings in zip(tokens.T, each, strict=True):
        check_draws(column, logits, **settings)


@pytest.mark.parametrize(
    "settings", [{"temperature": 0}, {"top_p": 0}, {"top_k": 1}, {"top_p": 1e-30}]
)
def test_the_strictest_settings_take_the_first_best_token(hopper, settings):
    logits = torch.tensor([1.0, 3, 3, 2]).expand(9, 4)
    assert kiln.ops.sample(logits, **settings).tolist() == [1] * 9


def test_logits_that_are_not_finite_or_far_apart_give_the_best(hopper):
    rows = [
        [-math.inf, -math.inf, -9],
        [0, math.inf, math.inf],
        [math.inf, 0, math.nan],
        [-math.inf] * 3,
        [-3e38, 3e38, 0],
    ]
    assert kiln.ops.sample(torch.tensor(rows)).tolist() == [2, 1, 2, 0, 1]
    assert kiln.ops.sample(torch.tensor([0.0, 1]), temperature=1e-42) == 1


@pytest.mark.parametrize("name", ["sample", "uniform", "normal"])
def test_a_state_advances_and_follows_its_seed(hopper, name):
    draw, x, state = getattr(kiln.ops, name), torch.zeros(9, 100), torch.tensor([7, 0])
    first, second = draw(x, state=state), draw(x, state=state)
    assert state.tolist() == [7, 2]
    assert torch.equal(first, draw(x, seed=7))
    assert not torch.equal(first, second) and not torch.equal(first, draw(x, seed=8))


def test_a_compiled_function_advances_the_state():
    state = torch.tensor([7, 0])
    draw = torch.compile(
        lambda x: kiln.torch.sample(x, state=state), fullgraph=True, backend="aot_eager"
    )
    assert not torch.equal(*(draw(torch.zeros(9, 100)) for _ in "12"))
    assert state.tolist() == [7, 2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_uniform_numbers_fill_each_part_of_their_range_alike(fast, dtype):
    x = kiln.ops.uniform(torch.empty(100_001, dtype=dtype)).double().cpu().numpy()
    assert x.min() >= 0 and x.max() < 1
    check_counts(np.bincount((x * 256).astype(int)), np.full(256, 1 / 256))


def test_normal_numbers_have_the_normal_distribution(fast):
    shares = torch.special.ndtr(kiln.ops.normal(torch.empty(100_000)).double()).cpu().numpy()
    check_counts(np.bincount((shares * 200).astype(int)), np.full(200, 1 / 200))


def test_a_fill_does_not_depend_on_the_layout(hopper):
    memory = torch.zeros(7, 5, 2)
    view = memory[..., 1].T
    assert torch.equal(kiln.ops.uniform(view, out=view), kiln.ops.uniform(torch.empty(5, 7)))
    assert not memory[..., 0].any()


@pytest.mark.parametrize(
    "settings",
    [{"top_ps": 1.5}, {"temperatures": -1.0}, {"temperatures": math.nan}, {"top_ks": -1}],
)
def test_a_wrong_setting_on_the_device_is_a_fault(hopper, settings):
    with pytest.raises(kiln.Error, match=f"a {next(iter(settings))[:-1]} is"):
        finish(
            kiln.ops.sample(
                torch.zeros(2, 5), **{name: torch.tensor(x) for name, x in settings.items()}
            )
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_p": 1.5}, "from 0 to 1, and not 1.5"),
        ({"top_p": math.nan}, "from 0 to 1"),
        ({"temperature": -1}, "and not -1"),
        ({"top_k": 3, "top_ks": torch.tensor(3)}, "top_k or top_ks"),
        ({"top_ps": torch.ones(3)}, r"the shape \[2\] or \[\], and not f32 \[3\]"),
        ({"state": torch.zeros(2)}, r"a state of i64 \[2\]"),
        ({"state": torch.tensor([1, 2]), "seed": 1}, "a seed or a state"),
    ],
)
def test_a_wrong_call_is_refused_with_its_values(options, message):
    with pytest.raises(ValueError, match=message):
        kiln.ops.sample(torch.zeros(2, 5), **options)
