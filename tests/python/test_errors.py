"""Bad input raises an ordinary exception, with the line and the remedy."""

import textwrap

import numpy as np
import pytest

import kiln
from kiln import Grid, In, Out

HEAD = "import math, kiln\n@kiln.kernel\ndef wrong(s, x: kiln.In, y: kiln.Out):\n"


@pytest.mark.parametrize(
    ("body", "line", "kind", "words"),
    [
        ("try:\n  y[0] = 1\nfinally:\n  pass", 1, SyntaxError, "cannot hold try; test"),
        ("y[0] = 1\nyield 1", 2, SyntaxError, "cannot hold yield; write"),
        ("import os", 1, SyntaxError, "move it to the top"),
        ("y[0] = math.sqrt(x[0])", 1, TypeError, "device value is used as a host one"),
        ("y[0] = [1, 2][s.unit_pos()]", 1, TypeError, "device value is used as a host one"),
        ("y[0] = sum(1 for i in range(x.len()))", 1, TypeError, "must be a for statement"),
        ("for v in x:\n  pass", 1, TypeError, "s.range"),
        ("y[0] = x[0] + s.unit_pos()", 1, kiln.Error, "cannot add"),
        ("y[s.unit_pos() / 2] = 1", 1, kiln.Error, "write //"),
        ("x[0] = 1", 1, kiln.Error, "Out"),
        ("y[0] = 'one'", 1, TypeError, "a kernel's value or a number"),
        ("y[0] = kiln.exp(x[0], 1)", 1, TypeError, "exp takes 1"),
        ("v = x[0]\nif v > 0:\n  v = s.unit_pos()\ny[0] = v", 4, kiln.Error, "cannot change from"),
        ("v = None\nif x[0] > 0:\n  v = x[1]\ny[0] = v", 4, kiln.Error, "can hold only numbers"),
        ("v = [0]\nfor i in range(x.len()):\n  v[0] += 1", 3, kiln.Error, "list cannot change"),
        ("for i in range(x.len()):\n  y[0] = v\n  v = 1", 2, UnboundLocalError, "v is read before"),
        ("if x[0] > 0:\n  return 1", 2, kiln.Error, "returns no value"),
        ("if kiln.Var(x[0]):\n  pass", 1, TypeError, r"Var has no value.*\.get\(\)"),
        ("y[0] = x[0] == kiln.Var(x[0])", 1, TypeError, r"Var has no value.*\.get\(\)"),
        ("if x != 0:\n  pass", 1, TypeError, "In has no value.*read an element"),
        ("y[0] = 1 if s.local(kiln.f32, 2) else 0", 1, TypeError, "Local has no value"),
        ("if x.shape == y.shape:\n  pass", 1, TypeError, r"x\.shape\[0\]"),
        ("if (x[0] > 0) is True:\n  pass", 1, kiln.Error, "test the value itself"),
        ("def f():\n  if x[0] > 0:\n    return 1\nf()", 1, kiln.Error, "None on another"),
        ("def f():\n  if x[0] > 0:\n    return\n  return 1\nf()", 3, kiln.Error, "None on another"),
        ("def f():\n  for i in range(x.len()):\n    return i\nf()", 1, kiln.Error, "None on"),
        ("if x[0] > 9:\n  raise ValueError('big')", 2, kiln.Error, "big.*write assert"),
        ("def f(n):\n  return n if n < 1 else f(n - 1)\nf(x[0])", 2, kiln.Error, "write a loop"),
        ("for i in reversed(range(x.len())):\n  pass", 1, TypeError, "a negative step"),
        ("y[0] = 1 if 2 in range(x.len()) else 0", 1, TypeError, "start <= i < stop"),
        ("y[0] = round(x[0], 2)", 1, kiln.Error, "scale the value"),
        ("v = x if x[0] > 0 else y", 1, kiln.Error, "conditional expression depends on the device"),
        ("y[0] = 1\ny[9] = 1", 2, kiln.Error, "out of"),
        ("y[0] = 1\nassert x[0] > 5", 2, kiln.Error, r"x\[0\] > 5"),
    ],
)
def test_a_mistake_in_a_kernel_names_its_line(device, load, body, line, kind, words):
    with pytest.raises(kind, match=rf"module\.py:{line + 3}: .*{words}"):
        module = load(HEAD + textwrap.indent(body, "  "))
        module.wrong[Grid(1, 1)](np.ones(4, "float32"), np.ones(4, "float32"))


def test_a_raise_that_the_host_decides_keeps_its_exception(load):
    module = load(HEAD + "  if x[0] > 0:\n    if x.rank != 2:\n      raise KeyError('rank')\n")
    with pytest.raises(KeyError, match="rank"):
        module.wrong[1](np.ones(4), np.ones(4))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(v):\n  try: return v if v > 0 else 0\n  finally: pass", "py:2: .*cannot hold try"),
        ("f = eval('lambda v: v if v > 0 else 0')", "cannot be read; define it in a file"),
        ("class f:\n  def __init__(self, v): self.v = v or 1", "__init__ .*constructors"),
    ],
)
def test_a_helper_that_is_not_rewritten_says_why_it_cannot_branch(load, source, words):
    with pytest.raises(TypeError, match=words):
        kiln.ops.map(load(source).f, np.ones(1))


def test_a_divisor_is_not_compared_on_the_host():
    @kiln.kernel
    def compare(s, y: Out, divisor: kiln.Divisor):
        y[0] = 1 if divisor == 1 else 2

    with pytest.raises(TypeError, match=r"Divisor has no value.*\.get\(\)"):
        compare[1](np.ones(1), 1)


def test_the_simulator_names_both_lines_of_a_race(load):
    module = load(HEAD + "  t = s.shared(x.dtype, 64)\n  t[s.unit_pos()] = 1\n  y[0] = t[63]\n")
    with (
        kiln.Device("sim"),
        pytest.raises(kiln.Error, match=r"module\.py:5.*race.*module\.py:6") as raised,
    ):
        module.wrong[Grid(1, 64)](np.ones(4), np.ones(4))
    assert raised.value.kind == kiln.ErrorKind.KERNEL_FAULT


def test_a_function_with_no_source_is_refused():
    with pytest.raises(SyntaxError, match="cannot be read; define it in a file"):
        exec(HEAD + "  y[0] = 1")


def test_a_helper_whose_file_has_changed_is_not_read_from_it(load, tmp_path):
    module = load("def helper(x):\n  return x + 1\n")
    (tmp_path / "module.py").write_text("def helper(x):\n  return x + 200\n")
    assert kiln.ops.map(module.helper, np.ones(1)).tolist() == [2]


@kiln.kernel
def copy(s, x: In, y: Out, scale: kiln.Float = 1, count=1):
    y[0] = x[0] * scale


def read_only():
    array = np.ones(1, "float32")
    array.flags.writeable = False
    return array


X = np.ones(1, "float32")
EXPANDED = np.lib.stride_tricks.as_strided(X, (4,), (0,))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: copy(X, X), TypeError, r"write copy\[grid\]"),
        (lambda: copy[1](X), TypeError, "missing a required argument: 'y'"),
        (lambda: copy[1](X, X, size=3), TypeError, "takes x, y, scale, count: .*'size'"),
        (lambda: copy[1](X, [[X]]), TypeError, "a tensor of .* as y, and not list"),
        (lambda: copy[1](X, 3), TypeError, "a tensor of .* as y, and not int"),
        (lambda: copy[1](X, X, "2"), TypeError, "a host number"),
        (lambda: copy[1](X, X, 1, X), TypeError, "annotate it as kiln.In"),
        (lambda: copy[1](X, X, 1e300), ValueError, r"test_errors\.py:\d+: 1e\+300 is out of range"),
        (lambda: copy[1](np.ma.array(X), X), ValueError, "mask; give x.filled"),
        (lambda: kiln.ops.sum(np.ma.array(X)), ValueError, "mask; give x.filled"),
        (lambda: kiln.upload(np.ma.array(X)), ValueError, "mask; give x.filled"),
        (lambda: copy[1.5](X, X), TypeError, "a host integer"),
        (lambda: copy[1, 1, 1, 1](X, X), ValueError, "1 to 3 extents"),
        (lambda: copy[Grid(1, 5000)](X, X), kiln.Error, "5000"),
        (lambda: copy[1](X, read_only()), ValueError, "y is read-only"),
        (lambda: copy[1](X, EXPANDED), ValueError, "y is expanded"),
        (lambda: copy[1](X.astype("complex64"), X), ValueError, "no dtype"),
        (lambda: copy[1](kiln.placeholder(1), X), ValueError, "placeholder has no memory"),
        (lambda: kiln.ops.sum(X, dim=0), TypeError, "takes no 'dim'; it takes axis"),
        (lambda: kiln.ops.sum(X, axis=1.5), ValueError, "axis of sum takes"),
        (lambda: kiln.ops.sum(X, axis=object()), TypeError, "as axis"),
        (lambda: kiln.ops.sum(X, axis=()), TypeError, "one number or more"),
        (lambda: kiln.ops.softmax(X, -1), TypeError, "options go by keyword"),
        (lambda: kiln.ops.sum(X, X), ValueError, "takes 1 operand"),
        (lambda: kiln.ops.sum(X, out_dtype="f3"), ValueError, "dtype"),
        (lambda: kiln.ops.sum([1, 2]), TypeError, "a tensor of"),
        (lambda: kiln.ops.gelu(X, out=read_only()), ValueError, "out is read-only"),
        (lambda: kiln.ops.gelu(X, write=abs), TypeError, "takes no 'write'"),
        (lambda: kiln.ops.map(3, X), TypeError, "a function"),
        (lambda: kiln.ops.map(lambda x: None, X), TypeError, "value or a number"),
        (lambda: kiln.ops.map(lambda x: 1 / 0, X), ZeroDivisionError, "division"),
        (lambda: kiln.ops.nothing, AttributeError, "it has all, any"),
        (lambda: kiln.exp(1.0), kiln.Error, "only within a kernel"),
        (lambda: kiln.Device("tpu"), kiln.Error, "tpu"),
    ],
)
def test_a_bad_call_says_what_is_wrong(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_tensors_of_two_devices_are_refused():
    here, there = (kiln.zeros(1, stream=kiln.Device(name).stream) for name in ("cpu", "sim"))
    with pytest.raises(ValueError, match="cannot be used on another"):
        copy[1](here, there)


def test_a_value_that_outlives_its_kernel_is_refused():
    kept = []

    @kiln.kernel
    def leak(s, y: Out):
        kept.extend([s, y[0], kiln.Pipeline])

    leak[1](X)
    with pytest.raises(kiln.Error, match="over"):
        kept[0].unit_pos()
    with pytest.raises(kiln.Error):
        kept[1] + 1


def test_a_grid_that_is_no_size_is_refused():
    @kiln.kernel
    def fill(s, y: kiln.Out):
        y[0] = 1

    with pytest.raises(TypeError, match=r"test_errors.py:\d+: .* not NoneType"):
        fill[None]
