"""The host's lists, objects and iterators under a device's branch or loop."""

import functools
import textwrap

import numpy as np
import pytest

import kiln

X = np.array([1, -2, 3, -4], "float32")
HEAD = """import collections, itertools, kiln, numpy, types
LOG, COUNT = [], 0
class Total:
  def __init__(self): self.sum = 0.0
  def add(self, v): self.sum = self.sum + v
class Slotted:
  __slots__ = ("sum",)
def bump(counts): counts[0] += 1
def log(): LOG.append(1)
def count():
  global COUNT
  COUNT += 1
@kiln.kernel
def kernel(s, x: kiln.In, y: kiln.Out):
  i = s.absolute_pos()
"""


@pytest.fixture
def run(load):
    def run(body):
        y = np.zeros(4, "float32")
        load(HEAD + textwrap.indent(body, "  ")).kernel[kiln.Grid(1, 4)](X, y)
        return y.tolist()

    return run


@pytest.mark.parametrize("head", ["if x[i] > 0:", "for k in range(i):", "while x[i] > 5:"])
@pytest.mark.parametrize(
    ("made", "change"),
    [
        ("[[0.0], [0.0]]", "for row in v: row[0] += x[0]"),
        ("Total()", "v.add(x[0])"),
        ("Total().add", "v(x[0])"),
        ("Slotted()", "setattr(v, 'sum', 1)"),
        ("types.SimpleNamespace(a=[])", "v.a.append(1)"),
        ("[0]", "bump(v)"),
        ("[0]", "alias = v; alias[0] = 5"),
        ("[1.0]", "v.append(2.0)"),
        ("[1.0]", "v += [2.0]"),
        ("{}", "v.update(a=1)"),
        ("set()", "v.add(1)"),
        ("collections.deque()", "v.append(1)"),
        ("numpy.zeros(2)", "v.fill(1)"),
        ("iter([1, 2, 3])", "next(v)"),
        ("enumerate(range(9))", "next(v)"),
        ("itertools.count()", "next(v)"),
        ("(k for k in range(9)); next(v)", "next(v)"),
        ("0", "log()"),
        ("0", "count()"),
    ],
)
def test_an_older_object_cannot_change(run, head, made, change):
    with pytest.raises(kiln.Error, match=r"module\.py:\d+: .* cannot change under .*kiln\.Var"):
        run(f"v = {made}\n{head}\n  {change}")


def test_a_conditional_expression_cannot_change_one_either(run):
    with pytest.raises(kiln.Error, match="list cannot change"):
        run("rows = [[1.0], [2.0]]\ny[i] = sum(row.pop() if x[i] > 0 else 0.0 for row in rows)")


def test_an_object_made_within_the_block_may_change(run):
    body = """older = [1.0, 2.0]
if x[i] > 0:
  total, parts = Total(), [0]
  bump(parts)
  parts += older
  for part in iter(parts):
    total.add(part * x[i])
  y[i] = total.sum"""
    assert run(body) == [4, 0, 12, 0]


def test_a_cached_property_may_fill_within_a_block():
    class Settings:
        @functools.cached_property
        def scale(self):
            return 3.0

    settings = Settings()
    assert kiln.ops.map(lambda v: v * settings.scale if v > 0 else v, X).tolist() == [3, -2, 9, -4]


CARRY = "for k in range(i):\n  sums = [a + x[k] for a in sums]\n"


def test_a_carried_list_may_change_after_its_loop(run):
    change = "for j in range(2):\n  sums[j] *= 10\nalias = sums\nalias.append(0.5)\n"
    assert run(f"sums = [0.0, 1.0]\n{CARRY}{change}y[i] = sum(sums)") == [10.5, 30.5, -9.5, 50.5]


def test_a_carried_list_may_change_before_and_between_its_loops(run):
    start = "sums = []\nfor j in range(2):\n  sums.append(0.0)\nsums[1] = 5.0\n"
    assert run(f"{start}{CARRY}sums[1] *= 10\n{CARRY}y[i] = sums[1]") == [50, 61, 39, 72]


def test_a_list_may_be_carried_through_two_loops(run):
    body = f"sums = [0.0, 1.0]\n{CARRY}y[i] = sums[1]\n{CARRY}y[i] += sums[0]"
    assert run(body) == [1, 4, -2, 7]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"sums = [0.0]\n{CARRY}  sums.append(1.0)\n  sums.pop(0)\n", "cannot change"),
        (f"sums = other = [0.0]\n{CARRY}other[0] = 1.0\n", "cannot change in place"),
        (f"sums = other = [0.0]\n{CARRY}sums[0] = 1.0\ny[i] = other[0]\n", "through another name"),
    ],
)
def test_a_change_that_a_carried_list_would_miss_is_refused(run, body, words):
    with pytest.raises(kiln.Error, match=rf"module\.py:\d+: .*{words}"):
        run(body + "y[i] = sums[0]")
