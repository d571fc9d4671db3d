"""The softmaxes, the norms and cumsum through the command, against NumPy."""

import numpy as np

from command import DTYPES, CommandTest


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def log_softmax(x, axis=-1):
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def rms_norm(x, eps):
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps)


class Rows(CommandTest):
    def assert_close(self, result, expected, dtype=np.float32):
        self.assertEqual((result.dtype, result.shape), (dtype, expected.shape))
        tolerance = np.finfo(dtype).eps * (1 if dtype == np.float16 else 16)
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)

    def test_the_softmaxes_take_any_axis(self):
        x = normal(3, 20, 131)
        for axis in 0, 1, -1:
            with self.subTest(axis):
                options = self.save(x), "--axis", axis
                self.assert_close(self.result("softmax", *options), np.exp(log_softmax(x, axis)))
                self.assert_close(self.result("log_softmax", *options), log_softmax(x, axis))

    def test_the_norms_take_weights_and_an_eps(self):
        for dtype in np.float16, np.float32, np.float64:
            with self.subTest(dtype):
                x, (w, b) = normal(5, 96, dtype=dtype), normal(2, 96, dtype=dtype)
                files = self.save(x), self.save(w, "w.npy"), self.save(b, "b.npy")
                x = x.astype(np.float64)
                expected = rms_norm(x - x.mean(-1, keepdims=True), 1e-5) * w + b
                self.assert_close(self.result("layer_norm", *files), expected, dtype)
                result = self.result("rms_norm", *files[:2], "--eps", 0.25)
                self.assert_close(result, rms_norm(x, 0.25) * w, dtype)

    def test_cumsum_has_numpys_values_and_dtype(self):
        for name, dtype in DTYPES.items():
            x = np.random.default_rng(1).integers(-2, 3, (7, 143)).astype(dtype)
            for axis in None, 0:
                with self.subTest(name, axis=axis):
                    options = () if axis is None else ("--axis", axis)
                    result = self.result("cumsum", self.save(x), *options)
                    np.testing.assert_array_equal(result, x.cumsum(axis), strict=True)

    def test_every_listed_strategy_and_vector_size_gives_the_result(self):
        x = np.round(normal(3, 1000) * 2)
        for name, expected in ("log_softmax", log_softmax(x)), ("cumsum", x.cumsum()):
            choices = [("--strategy", line) for line in self.text("list", name).splitlines()]
            for choice in [*choices, ("--vector", 1), ("--vector", 8)]:
                with self.subTest(name, choice=choice):
                    self.assert_close(self.result(name, self.save(x), *choice), expected)

    def test_wrong_axes_shapes_and_vector_sizes_are_refused(self):
        self.assert_refused("no axis 2", "run", "softmax", "f32:4x4", "--axis", 2)
        self.assert_refused("a whole number", "run", "cumsum", "f32:4x4", "--axis=0,1", status=2)
        self.assert_refused(r"\[4\], not \[5\]", "run", "rms_norm", "f32:4x4", "f32:5")
        self.assert_refused("ask for 2", "run", "softmax", "f32:4x6", "--vector", 4)
