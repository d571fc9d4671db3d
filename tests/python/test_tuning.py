"""`@kiln.autotune`."""

import os
import signal
import subprocess

import numpy as np
import pytest

import kiln


@kiln.kernel
def add(s, x: kiln.In, y: kiln.Out, each: int, error: int = 0):
    for k in range(each):
        if (i := s.absolute_pos() * each + k) < x.len():
            y[i] += x[i] + error


def test_tuning_runs_once_and_skips_what_is_wrong_or_does_not_fit(tmp_path):
    configs = [{"each": 1}, {"each": 4}, {"each": 2, "error": 1}, {"each": 3}]
    tuned, asked = kiln.autotune(configs)(add), []

    def grid(each):
        asked.append(each)
        return kiln.Grid.covering(-(-5000 // each), 5000 if each == 3 else 64)

    x, y = np.arange(5000.0), np.ones(5000)
    with kiln.Device("cpu", cache_dir=tmp_path):
        tuned[grid](x, y)
        assert set(asked) == {1, 2, 3, 4}
        asked.clear()
        tuned[grid](x, y=y)
    assert asked in ([1], [4]) and y.tolist() == (2 * x + 1).tolist()


TUNED = kiln.autotune([{"each": 1}, {"each": 2}])(add)
Y = np.zeros(4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: TUNED[lambda meta: meta["each"]](Y, Y), r"'meta'; write lambda each: \.\.\."),
        (lambda: TUNED[1]([1.0], Y), "takes a tensor of .* as x"),
        (lambda: TUNED[1](Y, Y, each=2), "the tuner chooses each; leave it out"),
        (lambda: kiln.autotune([{"each": 1}])(add.function), "put @kiln.kernel below"),
    ],
)
def test_a_bad_call_says_what_is_wrong(call, words):
    with pytest.raises(TypeError, match=rf"test_tuning\.py:\d+: .*{words}"):
        call()


def test_the_command_runs_a_tuned_kernel_and_counts_its_operands(tmp_path):
    def run(*words):
        words = os.environ["KILN_COMMAND"], "run", f"{__file__}:TUNED", *words, "--grid", "1"
        return subprocess.run([*words, "--device", "cpu"], capture_output=True, text=True)

    x, y = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, np.arange(4.0))
    done = run(x, x, "10", "-o", y)
    assert done.returncode == 0, done.stderr
    assert np.load(y).tolist() == [10, 12, 14, 16]
    done = run(x)
    assert done.returncode == 2
    assert done.stderr.startswith("kiln: error: add takes the operands x, y, error, but got 1")


def test_ctrl_c_interrupts_tuning_and_leaves_the_output_alone(tmp_path):
    def grid(each):
        if each == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return 8

    y = np.zeros(100)
    tuned = kiln.autotune([{"each": 1}, {"each": 2}])(add)
    with kiln.Device("cpu", cache_dir=tmp_path):
        with pytest.raises(KeyboardInterrupt):
            tuned[grid](np.ones(100), y)
        assert not y.any()
        tuned[8](np.ones(100), y)
    assert y.tolist() == [1] * 100


def test_ctrl_c_interrupts_the_tuning_of_an_operation(tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    x = np.ones((700, 700), "float32")
    signal.signal(signal.SIGALRM, stop)
    with kiln.Device("cpu", cache_dir=tmp_path) as device:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            kiln.ops.matmul(x, x, strategy="autotune")
        assert not list(tmp_path.rglob("*.ktune"))
        assert kiln.ops.matmul(x, x, strategy="heuristic")[0, 0] == 700
        device.check()
