"""A function gives on the device what Python itself gives for the same integers."""

import os
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

import kiln

INPUTS = range(-5, 27)


@kiln.kernel
def apply(s, y: kiln.Out, function):
    i = s.absolute_pos()
    y[i] = kiln.cast(function(i + INPUTS.start), y.dtype)


def check(function):
    y = np.zeros(len(INPUTS), "int64")
    apply[kiln.Grid(1, len(INPUTS))](y, function)
    assert y.tolist() == [function(x) for x in INPUTS]


def carries_a_name(x):
    offset = 0
    for _ in range(x):
        offset = offset + 1
    return offset


def assigns_on_both_sides(x):
    if x % 3 == 0:
        y = x // 2
    elif x % 3 == 1:
        y = 7
    else:
        y = -x
    return y


def loops_while(x):
    steps = 0
    while x > 1:
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps


def breaks_an_endless_loop(x):
    n = 0
    while True:
        n += 1
        if n * n > x:
            break
    return n


def leaves_an_unrolled_loop(x):
    total = 0
    for k in (2, 3, 5, 7):
        if x % k == 0:
            continue
        if total > x:
            break
        total += k
    else:
        total += 100
    return total * 10 + k


def returns_from_nested_loops(x):
    for a in range(x):
        for b in range(a):
            if a * b == x:
                return a * 100 + b
    return -1


def short_circuits(x):
    return 1 if (x != 0 and 12 % x == 0) or not (0 <= x < 20) else 0


def gives_an_operand(x):
    return (x % 4 and x) or 99


def swaps_a_pair(x):
    a, b = 0, 1
    for _ in range(x):
        a, b = b, a + b
    return a


class Range(NamedTuple):
    low: int
    high: int


def carries_a_tuple(x):
    seen = Range(99, -99)
    for k in range(x):
        seen = Range(min(seen.low, k * 7 % 11), max(seen.high, k * 7 % 11))
    return seen.low * 1000 + seen.high


def assigns_through_nonlocal(x):
    total = 0

    def add(n):
        nonlocal total
        if n % 2:
            total += n

    for k in range(x):
        add(k)
    return total


def keeps_a_constant_until_the_branch(x):
    n = 3
    parts = [x + k for k in range(n)]
    if (square := x * x) > 50:
        n = square
    return sum(parts) + n


def sees_the_first_iteration(x):
    is_first, total = True, 0
    for k in range(x):
        total += 1000 if is_first else k
        is_first = False
    return total


def returns_on_every_path(x, mode=1):
    if mode == 1:
        if x > 9:
            return 1
        elif x > 5:
            return 2
        for k in (1, 2):
            if x == k:
                continue
            if x < 0:
                return -k
            break
        while True:
            x += 4
            if x > 10:
                return x
    elif mode == 2:
        return 0


class Private:
    def __init__(self):
        self.__weight = 3

    def __scaled(self, x, *, __by=2):
        return x * __by if x > 0 else x

    def __call__(self, x):
        return (lambda: self.__scaled(x) * self.__weight)()


class Polynomial:
    def __init__(self, *terms):
        self.terms = terms

    def __call__(self, x):
        return 0 if x < 0 else self.value_at(x)

    def value_at(self, x):
        total = 0
        for term in self.terms:
            total = total * x + term
            if total > 500:
                return total
        return total


@pytest.mark.parametrize(
    "function",
    [
        carries_a_name,
        assigns_on_both_sides,
        loops_while,
        breaks_an_endless_loop,
        leaves_an_unrolled_loop,
        returns_from_nested_loops,
        short_circuits,
        gives_an_operand,
        swaps_a_pair,
        carries_a_tuple,
        assigns_through_nonlocal,
        keeps_a_constant_until_the_branch,
        sees_the_first_iteration,
        returns_on_every_path,
        Private(),
        lambda x: sum(divmod(x, 4)) + round(x),
        Polynomial(2, 0, 3, 1),
        lambda x: x if x > 3 else (lambda y: -y if y < 0 else y * 2)(x),
    ],
)
def test_the_device_agrees_with_python(device, function):
    check(function)


def test_a_kernel_returns_and_skips(device):
    @kiln.kernel
    def odd_sums(s, x: kiln.In, y: kiln.Out):
        i = s.absolute_pos()
        if i >= len(y):
            return
        total = 0.0
        for k in range(i + 1):
            if k % 2 == 0:
                continue
            total += x[k]
        y[i] = total

    x, y = np.arange(10, dtype="float64") / 3, np.zeros(10)
    odd_sums[kiln.Grid.covering(10)](x, y)
    assert y.tolist() == np.cumsum(x * (np.arange(10) % 2)).tolist()


class RandomFunction:
    """Source with any nesting of branches, loops and jumps, on host and device values."""

    def __init__(self, seed):
        self.dice = Random(seed)
        self.loops = 0

    def value(self):
        name, number = self.dice.choice("xabc"), self.dice.randrange(5)
        other = self.dice.choice("xabc")
        return self.dice.choice(
            [name, f"{number}", f"{name} + {number}", f"({name} * 3 - {other}) % 17"]
        )

    def test(self):
        one = f"({self.value()}) % {self.dice.randrange(2, 4)} == 0"
        return self.dice.choice([one, one, f"{one} or a < b", f"not {one} and 1 < c <= x"])

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.dice.randint(1, 3)) for line in self.one(depth, in_loop)]
        if depth and self.dice.random() < 0.3:
            jumps = ["break", "continue"] * 2 * in_loop
            lines.append(self.dice.choice([f"return {self.value()}", *jumps]))
        return ["    " + line for line in lines]

    def one(self, depth, in_loop):
        kind = self.dice.choice(["assign", "assign", "if", "if", "for", "while"])
        name = self.dice.choice("abc")
        if kind == "assign" or depth == 3:
            chosen = f"{self.value()} if {self.test()} else {self.value()}"
            return [f"{name} = {self.dice.choice([self.value(), self.value(), chosen])}"]
        self.loops += 1
        bound, n = self.dice.choice(["2", "3", f"({self.value()}) % 4"]), f"n{self.loops}"
        head = {
            "if": [f"if {self.test()}:"],
            "for": [f"for {self.dice.choice([name, '_'])} in range({bound}):"],
            "while": [f"{n} = 0", f"while {n} < {bound}:", f"    {n} += 1"],
        }[kind]
        lines = head + self.block(depth + 1, in_loop or kind != "if")
        if self.dice.random() < 0.3:
            lines += ["else:", *self.block(depth + 1, in_loop)]
        return lines

    def source(self):
        body = ["    a, b, c = 1, x, 2", *self.block(0, False), *self.block(0, False)]
        return "\n".join(["def function(x):", *body, "    return a + 20 * b + 400 * c", ""])


def test_random_functions_agree_with_python(load):
    with kiln.Device("sim"):
        for seed in range(int(os.environ.get("KILN_RANDOM_FUNCTIONS", "60"))):
            source = RandomFunction(seed).source()
            try:
                check(load(source, f"random_{seed}").function)
            except BaseException:
                print(source)
                raise
