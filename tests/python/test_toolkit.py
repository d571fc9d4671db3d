"""The language's less common parts: stages, sums, plane totals, runs and TMA's other maps."""

import math
import operator
import subprocess
import sys

import numpy as np
import pytest

import kiln
import kiln.testing
from kiln import Grid, In, Out, StageMemoryConfig, TileTeam, Tiling


def small(*shape, dtype="float16"):
    """Whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@pytest.fixture
def sim():
    with kiln.testing.simulator() as entered:
        yield entered


def vectors(s, tile):
    """The unit's share of the coordinates of a tile's vectors, which must share out evenly."""
    across = tile.shape[1] // tile.vector_size
    for first in range(0, tile.shape[0] * across, s.cube_dim[0]):
        i = first + s.unit_pos()
        yield i // across, i % across * tile.vector_size


def staged(s, x, rows, tiling=Tiling.STRIDED):
    """x, which is [rows, 64], in the last tile of a ring's second stage."""
    config = StageMemoryConfig(x.dtype, 2 * rows, 64, rows, 64, stages=2)
    tile = kiln.StageMemory(s, config, tiling).get_tile(1, (1, 0))
    for at in vectors(s, tile):
        tile[at] = kiln.View(x).read_vector(at, tile.vector_size, 0)
    kiln.proxy_fence(s)
    s.barrier()
    return tile


def writer(y):
    return lambda run, row, column: kiln.View(y).write_vector((row, column), run)


@pytest.mark.parametrize("tiling", Tiling)
@pytest.mark.parametrize(("team", "units"), [(TileTeam.PLANE, 32), (TileTeam.WARPGROUP, 128)])
def test_a_sum_multiplies_the_tiles_of_stages(sim, team, units, tiling):
    @kiln.kernel
    def product(s, a: In, b: In, c: Out):
        left, right = staged(s, a, 64, tiling), staged(s, b, 32, tiling)
        total = kiln.TileSum(s, team, kiln.f32, 64, 32)
        for lap in s.range(3):
            total.multiply(left, right, adds=lap > 0)
        total.wait()
        total.for_each(writer(c), lanes=4, finish=lambda pair, row, _: pair + kiln.cast(row, "f32"))

    a, b, c = small(64, 64), small(32, 64), np.zeros((64, 32), "float32")
    product[Grid(1, units)](a, b, c)
    np.testing.assert_array_equal(c, 3 * a.astype(float) @ b.T + np.arange(64)[:, None])


def test_a_planes_sum_takes_fragments_adds_another_and_fills_a_tile(sim):
    @kiln.kernel
    def product(s, a: In, b: In, c: Out):
        left, right = staged(s, a, 16), staged(s, b, 64)
        total, other = (kiln.TileSum(s, TileTeam.PLANE, kiln.f32, 16, 64) for _ in range(2))
        total.clear()
        fragments = []
        for k in range(4):
            own = total.load_factors(left.part((0, k), 16, 16), right.part((0, k), 64, 16))
            total.multiply(*own)
            fragments += own[0]
        other.multiply(fragments, right, adds=False)
        total.add(other)
        room = s.shared(c.dtype, 64, vector_size=8)
        result = kiln.StridedTile(room, 0, 16, 32, swizzle=kiln.Swizzle.BYTES_64)
        total.store(result, first_column=32, finish=lambda pair, *_: pair + 1)
        s.barrier()
        for at in vectors(s, result):
            kiln.View(c).write_vector(at, result[at])

    a, b, c = small(16, 64), small(64, 64), np.zeros((16, 32), "float16")
    product[Grid(1, 32)](a, b, c)
    np.testing.assert_array_equal(c, 2 * a.astype(float) @ b[32:].T + 1)


def test_a_wgmma_takes_a_factor_by_its_place(sim):
    @kiln.kernel
    def product(s, a: In, b: In, c: Out):
        left, right = staged(s, a, 64), staged(s, b, 16)
        sums = s.local(kiln.f32, 2, vector_size=4)
        kiln.wgmma_fence(s, [sums])
        factors = kiln.WgmmaFactor(left.panel(0)), kiln.WgmmaFactor(right.panel(0), rows=16)
        kiln.wgmma(sums, *factors, adds=False)
        kiln.wgmma_commit(s)
        kiln.wgmma_wait(s, [sums])
        kiln.atomic_add(c, 0, kiln.lane_sum(sums[0] + sums[1]))

    a, b, c = small(64, 64), small(16, 64), np.zeros(1, "float32")
    product[Grid(1, 128)](a, b, c)
    assert c[0] == (a[:, :16].astype(float) @ b[:, :16].T).sum() != 0


def test_a_configuration_is_checked_on_the_host_and_refused_with_its_line(sim):
    padded = StageMemoryConfig("float16", 64, 64, 16, 64, stages=3, padding=8)
    assert padded.bytes == np.empty((3, 64 + 8, 64), "float16").nbytes
    assert kiln.StageMemory.check(padded) is None
    assert "no padding" in kiln.StageMemory.check(padded, Tiling.CONTIGUOUS)
    assert "stage" in kiln.BiasStageMemory.check(padded)

    @kiln.kernel
    def declare(s):
        kiln.StageMemory(s, padded, Tiling.CONTIGUOUS)

    with pytest.raises(kiln.ArgumentError, match=r"test_toolkit.py:\d+: contiguous tiles have no"):
        declare[1]()


@pytest.mark.parametrize("by_teams", [False, True])
def test_every_row_of_a_bias_tile_is_the_same(device, by_teams):
    @kiln.kernel
    def spread(s, bias: In, y: Out):
        stage = kiln.BiasStageMemory(s, StageMemoryConfig(y.dtype, 16, 32, 8, 16, vector_size=2))
        team = (s.plane_pos(), s.unit_pos_in_plane(), 32) if by_teams else None
        first = 4 + 16 * s.plane_pos() if by_teams else 4
        kiln.BiasReader(s, stage, bias, first, row_start=bias.stride(0), team=team).store()
        s.barrier()
        tile = stage.get_tile((1, 1))
        for at in vectors(s, tile):
            kiln.View(y).write_vector(at, tile[at])

    bias, y = small(2, 30), np.ones((8, 16), "float32")
    spread[Grid(1, 64)](bias, y)
    np.testing.assert_array_equal(y, np.tile(np.pad(bias[1, 20:], (0, 6)), (8, 1)))


def test_a_strided_tile_has_the_strides_that_it_is_given(device):
    @kiln.kernel
    def read(s, x: In, gapped: Out, repeated: Out):
        none = kiln.Swizzle.NONE
        memory = s.shared(x.dtype, 32, vector_size=4)
        memory[s.unit_pos() + 16], memory[s.unit_pos()] = x[s.unit_pos() + 16], x[s.unit_pos()]
        s.barrier()
        for y, strides in (gapped, {"panel_stride": 64}), (repeated, {"line_stride": 0}):
            tile = kiln.StridedTile(memory, 0, 8, 8, swizzle=none, **strides)
            assert tile.memory().len() == 32
            for at in vectors(s, tile):
                kiln.View(y).write_vector(at, tile[at])

    x, (gapped, repeated) = np.arange(128, dtype="float32"), np.zeros((2, 8, 8), "float32")
    read[Grid(1, 16)](kiln.from_dlpack(x).vectorized(4), gapped, repeated)
    np.testing.assert_array_equal(gapped, np.hstack(x.reshape(2, 16, 4)[:, :8]))
    np.testing.assert_array_equal(repeated, np.tile(x[:8], (8, 1)))


def test_plane_totals_scan_several_slots_after_one_barrier(device):
    def join(earlier, later):
        return earlier[0] + later[0], later[1] if later[1] > earlier[1] else earlier[1]

    @kiln.kernel
    def scan(s, x: In, y: Out):
        plane, zero = s.plane_pos(), s.constant(0, x.dtype)
        totals = kiln.PlaneTotals(kiln.Team(s, 128), (zero, zero - 99), join, slots=2)
        for slot in range(2):
            totals.post(slot, (x[slot, plane],) * 2)
        s.barrier()
        for slot in s.range(2):
            (before, _), (_, greatest) = totals.scan(slot, kiln.Unrolling.NONE)
            y[slot, 0, s.unit_pos()], y[slot, 1, s.unit_pos()] = before, greatest

    x, y = np.array([[1, 5, 2, 3], [7, -1, 9, 4]], "int32"), np.zeros((2, 2, 128), "int32")
    scan[Grid(1, 128)](x, y)
    np.testing.assert_array_equal(y[:, 0], (x.cumsum(1) - x).repeat(32, 1))
    np.testing.assert_array_equal(y[:, 1], x.max(1, keepdims=True).repeat(128, 1))


def test_a_team_scans_and_reduces_in_two_halves(device):
    @kiln.kernel
    def halves(s, x: In, y: Out):
        team, i, zero = kiln.Team(s, 64), s.unit_pos(), s.constant(0, x.dtype)
        before, total = team.in_plane().scan(x[i], zero, operator.add, kiln.Unrolling.NONE)
        y[0, i] = before + kiln.PlaneTotals(team, zero, operator.add).exchange(total)[0]
        y[1, i] = team.all_reduce(x[i], operator.add, in_plane=lambda part, v: part.sum(v))

    x, y = small(2, 64, dtype="int32"), np.zeros((2, 128), "int32")
    halves[Grid(1, 128)](x.ravel(), y)
    np.testing.assert_array_equal(y, [(x.cumsum(1) - x).ravel(), x.sum(1).repeat(64)])


def test_runs_come_with_their_coordinates(device):
    def add_position(runs, row, column):
        lanes = kiln.scope().constant(list(range(runs[0].vector_size)), kiln.f32)
        return runs[0] * runs[1] + kiln.cast(100 * row + column, kiln.f32) + lanes

    @kiln.kernel
    def number(s, x: In, y: Out):
        tile = kiln.load(x, kiln.Box((0, 0), (12, 16)))
        numbered = kiln.map_runs(add_position, tile, tile + 1)
        kiln.for_each_run(lambda runs, *at: kiln.View(y).write_vector(at, runs[0]), numbered)

    x, y = small(12, 16, dtype="float32"), np.zeros((12, 16), "float32")
    number[1](x, y)
    np.testing.assert_array_equal(y, x * (x + 1) + 100 * np.arange(12)[:, None] + np.arange(16))


@pytest.mark.parametrize("dtype", [kiln.f16, kiln.bf16])
def test_an_approximate_dot_adds_in_f32(device, dtype):
    @kiln.kernel
    def dots(s, x: In, y: Out):
        a, b = (
            kiln.cast(kiln.View(x).read_vector((k, s.unit_pos(), 0), 4, 0), dtype) for k in (0, 1)
        )
        y[s.unit_pos()] = kiln.approx.dot(a, b, s.constant(4096.5, kiln.f32))

    x, y = small(2, 32, 4, dtype="float32"), np.zeros(32, "float32")
    dots[Grid(1, 32)](x, y)
    np.testing.assert_array_equal(y, np.vecdot(x[0], x[1]) + 4096.5)


def test_a_position_is_unravelled(device):
    @kiln.kernel
    def coordinates(s, inner: list[kiln.Divisor], y: Out):
        for axis, at in enumerate(kiln.unravel(s.unit_pos(), inner)):
            y[axis, s.unit_pos()] = kiln.cast(at, y.dtype)

    y = np.zeros((3, 30), "int32")
    coordinates[Grid(1, 30)]([3, 5], y)
    np.testing.assert_array_equal(y, np.unravel_index(np.arange(30), (2, 3, 5)))


def test_values_and_tiles_are_activated(device):
    @kiln.kernel
    def activated(s, x: In, y: Out):
        tile = kiln.load(x, kiln.Box((0,), (32,)))
        for row, activation in enumerate(kiln.Activation):
            y[0, row, s.unit_pos()] = kiln.activate(x[s.unit_pos()], activation)
            kiln.store(y, (1, row, 0), kiln.activate(tile, activation))

    x, y = np.linspace(-3, 3, 32), np.zeros((2, 5, 32))
    activated[Grid(1, 32)](x, y)
    gelu = x * (1 + np.vectorize(math.erf)(x / np.sqrt(2))) / 2
    by_tanh = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    np.testing.assert_allclose(y, [[x, x.clip(0), gelu, by_tanh, x / (1 + np.exp(-x))]] * 2, 1e-9)


@pytest.mark.parametrize("fastest", kiln.DotInstruction)
def test_a_product_takes_no_faster_instruction_than_it_may(sim, fastest):
    @kiln.kernel
    def twice(s, x: In, y: Out):
        a = kiln.share(kiln.load(x, kiln.Box((0, 0), (64, 16))))
        total = kiln.Accumulator(kiln.dot(a, a, fastest=fastest), fastest=fastest)
        assert total.dtype == kiln.sum_dtype(x.dtype) == kiln.f32
        total.add_dot(a, a)
        kiln.store(y, (0, 0), total)

    x, y = small(64, 16), np.zeros((64, 64), "float32")
    twice[Grid(1, 128)](x, y)
    np.testing.assert_array_equal(y, 2 * x.astype(float) @ x.T)
    words = set(twice[Grid(1, 128)].compile(x, y).ir().split())
    assert words & {"wgmma", "mma"} == {fastest.name.lower()} - {"fma"}


def test_the_host_can_ask_what_the_hardware_takes():
    assert kiln.has_tensor_cores(kiln.Target("sm_80"), kiln.f32, tf32=True)
    assert not kiln.has_tensor_cores(kiln.Target("sm_80"), kiln.f32)
    ragged = kiln.empty((4, 16), kiln.f16, kiln.Device("sim").stream).slice(1, 0, 9)
    assert kiln.allows_tma_load(ragged) and not kiln.allows_tma_store(ragged)
    assert not kiln.allows_tma_load(ragged.T)
    assert [kiln.allows_im2col([kiln.WindowAxis(3, stride)]) for stride in (8, 9)] == [True, False]


def test_a_remainder_loads_only_the_rows_inside(sim):
    @kiln.kernel
    def last_rows(s, x: In, y: Out):
        room, full = s.shared(x.dtype, 8 * 4), kiln.Mbarriers(s, 1, 1)
        full[0].arrive_expecting(3 * 4 * x.dtype.itemsize)
        kiln.TensorMap.remainder(x, (8, 4)).load(room.at(0), (8, 0), full[0])
        full[0].wait(0)
        for i in s.range(y.len()):
            y[i] = room[i]

    x, y = small(11, 4, dtype="float32"), np.zeros((3, 4), "float32")
    last_rows[Grid(1, 1)](kiln.upload(x), y)
    np.testing.assert_array_equal(y, x[8:])


def test_a_filters_tap_is_multicast_to_a_cluster(sim):
    @kiln.kernel
    def tap(s, x: In, y: Out):
        room, full = s.shared(x.dtype, 8 * 4), kiln.Mbarriers(s, 1, 1)
        taps = kiln.Im2colMap(x, [kiln.WindowAxis(filter=2, stride=2)], 8, 4)
        full[0].arrive_expecting(taps.box_bytes)
        s.cluster_barrier()
        if s.cube_pos() == 0:
            taps.multicast(room.at(0), (0, 0, 0), (1,), full[0], 0b11)
        full[0].wait(0)
        for i in s.range(room.len()):
            y[s.cube_pos(), i] = room[i]
        s.cluster_barrier()

    x, y = small(1, 16, 4, dtype="float32"), np.zeros((2, 32), "float32")
    tap[Grid(2, 1, 2)](kiln.upload(x), y)
    np.testing.assert_array_equal(y, [x[0, 1::2].ravel()] * 2)


def test_a_conditional_expression_chooses_between_tuples(device):
    @kiln.kernel
    def ordered(s, x: In, y: Out):
        i = s.unit_pos()
        a, b = x[0, i], x[1, i]
        y[0, i], y[1, i] = (a, b) if a < b else (b, a)

    x, y = small(2, 32), np.zeros((2, 32), "float16")
    ordered[Grid(1, 32)](x, y)
    np.testing.assert_array_equal(y, np.sort(x, 0))


TYPED = """
from typing import assert_type
import kiln
from kiln import Tile, Value

def typed(s: kiln.Scope, a: Value, d: kiln.Divisor, t: Tile, total: kiln.Accumulator) -> None:
    for value in a + a, 2 * a, a // d, -a, a < 1, a == a, kiln.fma(a, 2, a), kiln.approx.exp(a):
        assert_type(value, Value)
    for tile in t + 1, a * t, a < t, t != a, total / t, kiln.max(a, t), kiln.cast(total, "f16"):
        assert_type(tile, Tile)
    assert_type(s.shared(kiln.f32, 8)[a] + s.local(kiln.f32, (2, 2))[0, a], Value)
    a + "one"  # type: ignore[operator]
"""


def test_a_type_checker_knows_values_from_tiles(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    words = sys.executable, "-m", "mypy", "--strict", "--cache-dir", "/dev/null", "typed.py"
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def totals_of(s):
    return kiln.PlaneTotals(kiln.Team(s, 64), 0, operator.add)


def sum_of(s):
    return kiln.TileSum(s, TileTeam.PLANE, kiln.f32, 16, 16)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda s: totals_of(s).post(0, (1, 2)), "takes 1 values"),
        (lambda s: totals_of(s).exchange(1.5), "f32"),
        (lambda s: kiln.PlaneTotals(kiln.Team(s, 64), 0, operator.add, slots=0), "0"),
        (lambda s: kiln.Team(s, 64).scan((1, 2), 0, operator.add), "takes 2 values"),
        (lambda s: kiln.TileSum(s, TileTeam.WARPGROUP, kiln.f32, 16, 16), "multiples of 64 rows"),
        (lambda s: sum_of(s).multiply([], []), "cannot multiply 0 and 0 fragments"),
        (lambda s: sum_of(s).for_each(print, finish=lambda *_: None), "not NoneType"),
        (lambda s: sum_of(s).for_each(print, finish=lambda *_: 1.0), "give it 2 lanes"),
        (lambda s: kiln.map_runs(print), "tile"),
        (lambda s: kiln.for_each_run(print, s.unit_pos()), "takes a tile"),
        (lambda s: kiln.approx.dot(s.unit_pos(), 1, 0), "index"),
        (lambda s: s.constant([], kiln.f32), "lanes, not 0"),
    ],
)
def test_a_slip_is_refused_with_its_line(sim, slip, cause):
    @kiln.kernel
    def slipping(s):
        slip(s)

    with pytest.raises((kiln.Error, TypeError), match=rf"test_toolkit.py:\d+: .*{cause}"):
        slipping[Grid(1, 64)]()
