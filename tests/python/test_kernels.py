"""Parameters, variants, and the language's functions."""

import dataclasses
import enum
import functools
import math
import os
import sys
import types

import numpy as np
import pytest

import kiln
from kiln import Grid, In, Out

SCALE = 2
SEED = np.uint64(2**63 + 1)
SETTINGS = types.SimpleNamespace(offsets=[0])


def helper(x):
    return x


@kiln.kernel
def gelu(s, x: In, y: Out):
    i = s.absolute_pos()
    if i < x.len():
        v = kiln.widen(x[i])
        y[i] = kiln.cast(0.5 * v * (1 + kiln.erf(v / math.sqrt(2))), y.dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_kernel_follows_its_arguments_dtype(device, dtype):
    x = np.linspace(-3, 3, 1000).astype(dtype)
    y = np.empty_like(x)
    gelu[Grid.covering(x.size)](x, y)
    expected = [0.5 * v * (1 + math.erf(v / math.sqrt(2))) for v in x.tolist()]
    np.testing.assert_allclose(y, expected, atol=4 * np.finfo(dtype).eps)


def test_a_vectorized_tensor_moves_in_vectors(device):
    @kiln.kernel
    def sum_lanes(s, x: In, y: Out):
        y[s.absolute_pos()] = kiln.lane_sum(x[s.absolute_pos()]) + x.vector_size

    y = np.zeros(8, "float32")
    x = kiln.upload(np.arange(32, dtype="float32"))
    sum_lanes[Grid(1, 8)](x.vectorized(4), y)
    assert y.tolist() == [16 * i + 10 for i in range(8)]


def test_each_kind_of_parameter_arrives(device):
    @kiln.kernel
    def mix(
        s,
        terms: list[In],
        bias: In | None,
        y: Out,
        scale: kiln.Float,
        period: kiln.Divisor,
        seed: kiln.Int = SEED,
        *,
        negates: kiln.Bool = False,
        repeats=1,
    ):
        i = s.absolute_pos()
        total = sum(term[i % period] for term in terms) * scale * repeats
        total += kiln.cast(seed >> 62, kiln.f32) + (0 if bias is None else bias[i])
        y[i] = -total if negates else total

    x, y = np.arange(4, dtype="float32"), np.zeros(4, "float32")
    mix[Grid(1, 4)]([x, x], None, y, 3, 2)
    assert y.tolist() == [2, 8, 2, 8]
    mix[Grid(1, 4)]([x], x, y, 0.5, period=3, repeats=4, negates=True)
    assert y.tolist() == [-2, -5, -8, -5]


def test_run_time_numbers_share_a_variant_and_constants_do_not():
    @kiln.kernel
    def fill(s, y: Out, value: kiln.Float, times):
        y[0] = value * times

    with kiln.Device("dry") as dry:
        y = kiln.empty(1)
        for value, times in (1, 2), (5.5, 2), (1, 3), (7, 2):
            fill[1](y, value, times)
    assert len(dry.kernels()) == 2


def test_a_launch_follows_whatever_its_function_reads(device, monkeypatch):
    captured = 1
    table = np.zeros(1)

    @kiln.kernel
    def read(s, y: Out):
        y[0] = helper(s.constant(SCALE, kiln.i64)) + captured + SETTINGS.offsets[0]

    @kiln.kernel
    def read_array(s, y: Out):
        y[0] = int(table[0])

    def result(kernel=read):
        y = np.zeros(1, "int64")
        kernel[Grid(1, 1)](y)
        return y[0]

    assert result() == 3
    monkeypatch.setitem(globals(), "SCALE", 20)
    assert result() == 21
    captured = 5
    assert result() == 25
    monkeypatch.setattr(SETTINGS, "offsets", [100])
    assert result() == 125
    SETTINGS.offsets[0] = 200
    assert result() == 225
    monkeypatch.setitem(globals(), "helper", lambda x: x * SCALE)
    assert result() == 605
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert result() == 214
    assert result(read_array) == 0
    table[0] = 9
    assert result(read_array) == 9


class Mode(enum.Enum):
    SCALED = 1

    def factor(self):
        return SCALE


class Table(dict):
    factor = None


def test_a_launch_follows_libraries_enums_and_attributes_of_containers(monkeypatch):
    def of(holder):
        return holder.factor() if callable(holder.factor) else holder.factor

    table, limit = Table(), sys.getrecursionlimit()
    functions = [
        lambda x: x * float(os.getenv("KILN_TEST_FACTOR")),
        lambda x: x * (sys.getrecursionlimit() - limit),
        lambda x: x * of(Mode.SCALED),
        lambda x: x * of(table),
    ]
    for factor in 2, 3:
        monkeypatch.setenv("KILN_TEST_FACTOR", str(factor))
        monkeypatch.setitem(globals(), "SCALE", factor)
        sys.setrecursionlimit(limit + factor)
        table.factor = factor
        assert [kiln.ops.map(f, np.ones(1))[0] for f in functions] == [factor] * 4
    sys.setrecursionlimit(limit)


@dataclasses.dataclass
class Affine:
    scale: float

    def __call__(self, x):
        return x * self.scale


def test_a_constant_is_keyed_by_what_it_holds(device):
    @kiln.kernel
    def apply(s, y: Out, function):
        y[0] = function(s.constant(1, kiln.f32))

    def result(function):
        y = np.zeros(1, "float32")
        apply[Grid(1, 1)](y, function)
        return y[0]

    affine = Affine(2)
    assert result(affine) == 2
    affine.scale = -0.0
    assert math.copysign(1, result(affine)) == -1
    affine.scale = 0.0
    assert math.copysign(1, result(affine)) == 1
    assert [result(functools.partial(max, n)) for n in (3, 4)] == [3, 4]
    assert [result(lambda x, n=n: x + n) for n in (3, 4)] == [4, 5]


def test_a_repeated_launch_runs_no_python(capsys):
    @kiln.kernel
    def noisy(s, y: Out, function):
        print("expanding")
        y[0] = function(kiln.exp(y[0])) * SCALE * math.sqrt(np.float32(2))
        y[0] = affine(y[0]) + mode.factor() + functools.reduce(max, [1, 2])

    affine, mode = Affine(2), Mode.SCALED

    with kiln.Device("cpu"):
        for _ in range(3):
            noisy[Grid(1, 1)](np.zeros(1), lambda x: helper(x) * math.pi)
    assert capsys.readouterr().out == "expanding\n"


def test_integer_division_is_pythons(device):
    @kiln.kernel
    def divide(s, x: In, y: Out):
        i = s.unit_pos()
        y[0, i], y[1, i] = x[i] // 3, x[i] % 3
        y[2, i], y[3, i] = kiln.trunc_divide(x[i], 3), kiln.fmod(x[i], 3)

    x, y = np.arange(-4, 4, dtype="int32"), np.zeros((4, 8), "int32")
    divide[Grid(1, 8)](x, y)
    assert y.tolist() == np.array([x // 3, x % 3, np.trunc(x / 3), np.fmod(x, 3)]).tolist()


def test_views_shared_memory_and_atomics(device):
    @kiln.kernel
    def transpose(s, x: In, y: Out, count: Out):
        tile = s.shared(x.dtype, (8, 9))
        row, column = kiln.View(tile).tile((0, 0), (8, 8)).coords_of(s.unit_pos())
        tile[row, column] = kiln.View(x).read_or((row, column), -1)
        s.barrier()
        y[row, column] = tile[column, row]
        if tile[row, column] >= 0:
            kiln.atomic_add(count, 0, 1)

    x = np.arange(70, dtype="float32").reshape(7, 10)[:, ::2]
    y, count = np.zeros((8, 8), "float32"), np.zeros(1, "int32")
    transpose[Grid(1, 64)](x, y, count)
    assert y.tolist() == np.pad(x, ((0, 1), (0, 3)), constant_values=-1).T.tolist()
    assert count[0] == 35


def test_collectives_combine_tuples(device):
    def better(earlier, later):
        return later if later[0] > earlier[0] else earlier

    @kiln.kernel
    def survey(s, x: In, y: Out):
        i = s.unit_pos()
        _, where = kiln.cube_reduce((x[i], i), better)
        before, _ = kiln.Team(s, 4).scan(x[i], s.constant(0, x.dtype), lambda a, b: a + b)
        y[0, i], y[1, i] = kiln.cast(where, y.dtype), before
        y[2, i], y[3, i] = kiln.plane_sum(x[i]), kiln.plane_shuffle_xor(x[i], 1)

    x, y = np.random.default_rng(0).permutation(64).astype("int32"), np.zeros((4, 64), "int32")
    survey[Grid(1, 64)](x, y)
    assert set(y[0]) == {x.argmax()}
    assert y[1].tolist() == (x.reshape(-1, 4).cumsum(1).ravel() - x).tolist()
    assert y[2].tolist() == x.reshape(2, 32).sum(1).repeat(32).tolist()
    assert y[3].tolist() == x[np.arange(64) ^ 1].tolist()


def test_explicit_variables_and_inline_ptx(device):
    @kiln.kernel
    def sums(s, x: In, y: Out):
        totals = [kiln.Var(s.constant(0, x.dtype)) for _ in range(2)]
        for i in s.range(0, 8, 2, unroll=2):
            for k, total in enumerate(totals):
                total.set(total.get() + x[i + k])
        for k, total in enumerate(totals):
            own = total.get()
            y[k] = s.ptx("neg.f32 %0, %1;", [own], kiln.f32, portable=lambda own=own: -own)

    y = np.zeros(2, "float32")
    sums[Grid(1, 1)](np.arange(8, dtype="float32"), y)
    assert y.tolist() == [-12, -16]


def test_tma_and_wgmma_by_hand():
    @kiln.kernel
    def square(s, x: In, y: Out):
        memory = s.shared(x.dtype, 512, vector_size=8)
        tile, full = kiln.StridedTile(memory, 0, 64, 64), kiln.Mbarriers(s, 1, 1)[0]
        boxes = kiln.TensorMap(x, (64, 64), kiln.Swizzle.BYTES_128)
        s.barrier()
        if s.unit_pos() == 0:
            full.arrive_expecting(boxes.box_bytes)
            boxes.load(tile.panel(0), (0, 0), full)
        full.wait(0)
        sums = s.local(kiln.f32, 8, vector_size=4)
        kiln.wgmma_fence(s, [sums])
        for k in range(4):
            factor = tile.part((0, k), 64, 16).factor()
            kiln.wgmma(sums, factor, factor, k > 0)
        kiln.wgmma_commit(s)
        kiln.wgmma_wait(s, [sums])
        row, column = s.plane_pos() * 16 + s.unit_pos_in_plane() // 4, s.unit_pos() % 4 * 2
        for block in range(8):
            for k in range(4):
                y[row + k // 2 * 8, block * 8 + column + k % 2] = kiln.lane(sums[block], k)

    x = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype("float16")
    y = np.zeros((64, 64), "float32")
    with kiln.Device("sim"):
        square[Grid(1, 128)](kiln.upload(x), y)
    assert y.tolist() == (x @ x.T).tolist()


def test_tiles_reduce_together_and_map(device):
    @kiln.kernel
    def argmax(s, x: In, y: Out):
        values = kiln.map_elements(
            lambda v: v if v < 90 else 0, kiln.load(x, kiln.Box((0, 0), (4, 25)))
        )
        pair = values, kiln.column_indices(s, 25)
        _, where = kiln.reduce(pair, 1, lambda a, b: a if a[0] > b[0] else b)
        kiln.store(y, (0, 0), kiln.cast(where, y.dtype))

    x = np.random.default_rng(0).permutation(100).astype("float32").reshape(4, 25)
    y = np.zeros((4, 1), "int64")
    argmax[1](x, y)
    assert y.ravel().tolist() == np.where(x < 90, x, 0).argmax(1).tolist()


@pytest.mark.parametrize("saved", [lambda s: s.replace("\n", "\r\n"), lambda s: "\ufeff" + s])
def test_a_file_works_however_it_was_saved(load, saved):
    source = (
        "import kiln\n@kiln.kernel\ndef größe(s, ÿ: kiln.Out):\n\tif s.unit_pos() == 0: ÿ[0] = 7"
    )
    y = np.zeros(1)
    load(saved(source)).größe[1](y)
    assert y[0] == 7
