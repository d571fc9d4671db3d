"""`@kiln.autotune`."""

import os
import signal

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
