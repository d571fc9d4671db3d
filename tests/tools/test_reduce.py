"""Every reduction, under every strategy that the command lists, against NumPy."""

import numpy as np

from command import CommandTest


def magnitudes(x):
    return np.abs(x).view(x.dtype.str.replace("i", "u"))


ORACLES = {
    "sum": np.sum,
    "prod": np.prod,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
    "maxabs": lambda x, **options: np.max(magnitudes(x), **options),
    "argmin": np.argmin,
    "argmax": np.argmax,
    "any": np.any,
    "all": np.all,
    "var": np.var,
    "logsumexp": lambda x, **options: np.log(np.sum(np.exp(x), **options)),
}
ROUTINES = ["heuristic", "unit", "plane", "cube", "split"]


def sample(operation, shape):
    """f32 values for which the operation has a range of finite results."""
    x = np.random.default_rng(4).standard_normal(shape)
    if operation == "prod":
        x = 1 + x / 16
    if operation in ("any", "all"):
        x = (x > 2.9) == (operation == "any")
    return x.astype(np.float32)


class Reductions(CommandTest):
    def assert_like_numpy(self, operation, x, *options, **oracle_options):
        result = self.result(operation, self.save(x), *options)
        oracle = ORACLES[operation]
        self.assertEqual(result.dtype, oracle(x, **oracle_options).dtype)
        exact = oracle(x.astype(np.float64), **oracle_options)
        self.assertEqual(result.shape, exact.shape)
        np.testing.assert_allclose(result, exact, rtol=1e-5, atol=2e-5)

    def test_every_operation_agrees_under_every_routine(self):
        for operation in ORACLES:
            self.assertLessEqual(set(ROUTINES), set(self.text("list", operation).splitlines()))
            for routine in ROUTINES:
                for axis, shape in (-1, (5, 603)), (1, (2, 301, 4)):
                    with self.subTest(operation=operation, routine=routine, axis=axis):
                        options = ("--axis", axis, "--strategy", routine)
                        self.assert_like_numpy(
                            operation, sample(operation, shape), *options, axis=axis
                        )

    def test_integers_and_bools_give_numpys_dtypes(self):
        x = np.random.default_rng(5).integers(0, 3, (4, 9))
        for dtype in np.int8, np.uint32, np.bool_:
            for operation in ORACLES.keys() - {"logsumexp"}:
                with self.subTest(operation=operation, dtype=dtype):
                    self.assert_like_numpy(operation, x.astype(dtype), "--axis", 0, axis=0)

    def test_several_axes_keepdims_and_fortran_order(self):
        x = np.asfortranarray(sample("var", (6, 7, 8)))
        self.assert_like_numpy("var", x, "--axis", "2,0", "--keepdims", axis=(0, 2), keepdims=True)
        self.assert_like_numpy("argmax", x)

    def test_out_dtype_is_the_results(self):
        x = self.save(np.full(4096, 100, np.float16))
        result = self.result("sum", x, "--out-dtype", "f32")
        self.assertEqual((result.dtype, result), (np.float32, 409600))

    def test_a_chain_loads_the_vectors_that_are_forced(self):
        options = ("--strategy", "chained", "--vector", 2, "--emit", "ir")
        self.assertIn("in<f16x2>", self.text("dump", "sum", "f16:100000", *options))

    def test_bad_axes_and_strategies_are_refused(self):
        self.assert_refused("axis 2", "run", "sum", "f32:3x4", "--axis", 2)
        self.assert_refused("twice", "run", "max", "f32:3x4", "--axis", "1,-1")
        self.assert_refused("no elements", "run", "max", "f32:3x0", "--axis", 1)
        self.assert_refused(
            "does not fit", "run", "sum", "f32:3x4", "--axis", 1, "--strategy", "chained"
        )
        self.assert_refused("does not fit", "run", "max", "f32:9", "--strategy", "plane,team=64")
        self.assert_refused("no strategy", "run", "max", "f32:9", "--strategy", "one-shot:4")
