"""What needs an interpreter of its own."""

import subprocess
import sys

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *flags):
        path = tmp_path / "script.py"
        path.write_text("import kiln, numpy, sys, threading\nx = numpy.ones(4096, 'f4')\n" + source)
        return subprocess.run([sys.executable, *flags, path], capture_output=True, text=True)

    return run


DAEMONS = """
table = numpy.ones(1)  # It has each launch expand the kernel.
@kiln.kernel
def branchy(s, y: kiln.Out):
    for k in s.range(2):
        if y[k] > 0:
            y[k] = sum(range(20000)) * float(table[0])
def work(started):
    while True:
        {call}
        started.set()
for _ in range(3):
    threading.Thread(target=work, args=[started := threading.Event()], daemon=True).start()
    assert started.wait(60)
"""


@pytest.mark.parametrize(
    "call", ["kiln.ops.sum(x)", "branchy[kiln.Grid(1, 1)](x)", "kiln.stream_of(x).synchronize()"]
)
def test_the_interpreter_exits_while_daemon_threads_call(run, call):
    done = run(DAEMONS.format(call=call))
    assert (done.returncode, done.stderr) == (0, "")


def test_lambdas_that_cannot_be_told_apart_are_not_guessed(run):
    source = """
alone = lambda a: a if a > 0 else 9
plain, other = lambda a: a + 1, lambda a: a + 2
first, second = lambda a: a if a > 0 else 0, lambda a: 5 if a > 0 else a
print([kiln.ops.map(f, -x)[0].item() for f in (alone, plain, other)])
kiln.ops.map(first, x)
"""
    done = run(source, "-X", "no_debug_ranges")
    assert done.stdout == "[9.0, 0.0, 1.0]\n"
    assert "script.py:6: under -X no_debug_ranges" in done.stderr
    assert "a line of its own" in done.stderr


def test_testing_is_imported_when_it_is_first_used(run):
    done = run("print('kiln.testing' in sys.modules, kiln.testing.simulator.__name__)")
    assert done.stdout == "False simulator\n"


def test_a_tuned_function_has_the_same_key_in_every_process(run, tmp_path):
    source = f"""
@kiln.autotune([{{"each": 1}}, {{"each": 2}}])
@kiln.kernel
def apply(s, y: kiln.Out, function, each):
    y[0] = function(y[0])
asked = set()
with kiln.Device("cpu", cache_dir={str(tmp_path)!r}):
    apply[lambda each: asked.add(each) or kiln.Grid(1, 1)](x, lambda a: a + 1)
print(len(asked))
"""
    assert [run(source).stdout for _ in range(2)] == ["2\n", "1\n"]
