"""The convolution through the command, against NumPy in f64."""

import numpy as np

from command import CommandTest, device_for
from convolution import convolve


def flags(**options):
    """As the command spells them."""
    return [
        f"--{name.replace('_', '-')}={','.join(map(str, np.atleast_1d(value)))}"
        for name, value in options.items()
    ]


class Conv(CommandTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)

    def normal(self, *shapes, dtype=np.float32):
        return [self.random.normal(size=shape).astype(dtype) for shape in shapes]

    def conv(self, x, weights, *options, **window):
        files = self.save(x, "x.npy"), self.save(weights, "weights.npy")
        return self.result("conv", *files, *options, *flags(**window))

    def test_each_group_sums_only_its_own_channels(self):
        x = np.array([1, 2, 3, 4], np.float32).reshape(1, 4, 1, 1)
        result = self.conv(x, np.ones((6, 2, 1, 1), np.float32), groups=2)
        np.testing.assert_array_equal(result, np.reshape([3, 3, 3, 7, 7, 7], (1, 6, 1, 1)))

    def test_zero_weights_give_each_channel_its_bias_once(self):
        [x], bias = self.normal((2, 2, 5, 5)), np.array([10, 20, 30], np.float32)
        weights = np.zeros((3, 2, 3, 3), np.float32)
        result = self.conv(x, weights, "--bias", self.save(bias), padding=1, dilation=2)
        np.testing.assert_array_equal(result, np.broadcast_to(bias[:, None, None], (2, 3, 3, 3)))

    def test_every_listed_strategy_gives_the_convolution_where_it_fits(self):
        x, weights, points = self.normal((2, 8, 6, 7), (16, 8, 3, 2), (16, 8, 1, 1), dtype="f2")
        groups_for = {"channels": 8, "groups": 1}
        for strategy in self.text("list", "conv").split():
            with self.subTest(strategy):
                chosen = {"strategy": strategy, "device": device_for(strategy)}
                if groups := groups_for.get(strategy):
                    taps = weights[:8, : 8 // groups]
                    last = [np.moveaxis(tensor, 1, -1).copy() for tensor in (x, taps)]
                    options = {"out_dtype": "f32", "layout": "nhwc", "groups": groups}
                    result = np.moveaxis(self.conv(*last, **options, **chosen), -1, 1)
                    expected = convolve(x, taps, groups=groups)
                else:
                    taps = points if strategy.startswith("matmul") else weights
                    result = self.conv(x, taps, out_dtype="f32", **chosen)
                    expected = convolve(x, taps)
                np.testing.assert_allclose(result, expected, atol=1e-4)
        call = "run", "conv", "f16:2x8x6x7", "f16:16x8x3x2", "--strategy", "matmul"
        self.assert_refused("does not fit", *call)

    def test_a_window_takes_one_number_or_one_for_each_axis(self):
        for space, taps, window in (
            ((11,), (3,), {"stride": 2, "padding": 2, "padding_after": 0}),
            ((7, 9), (2, 3), {"stride": 2, "padding": 1, "dilation": 2}),
            ((7, 9), (3, 2), {"stride": (1, 3), "padding": (0, 2), "padding_after": (1, 0)}),
            ((4, 5, 6), (2, 1, 3), {"stride": (1, 2, 1), "padding": 1, "dilation": (2, 1, 2)}),
        ):
            x, weights = self.normal((2, 6, *space), (4, 3, *taps))
            wanted = convolve(x, weights, groups=2, **window)
            with self.subTest(layout="nchw", **window):
                result = self.conv(x, weights, groups=2, **window)
                np.testing.assert_allclose(result, wanted, atol=1e-5)
            with self.subTest(layout="nhwc", **window):
                turned = (np.moveaxis(each, 1, -1) for each in (x, weights))
                result = self.conv(*turned, groups=2, layout="nhwc", **window)
                np.testing.assert_allclose(result, np.moveaxis(wanted, 1, -1), atol=1e-5)

    def test_the_bias_and_the_residual_come_before_the_activation(self):
        x, weights, bias, residual = self.normal((2, 3, 5, 5), (4, 3, 3, 3), 4, (2, 4, 3, 3))
        with_residual = "--activation", "relu", "--residual", self.save(residual, "residual.npy")
        sums = convolve(x, weights) + residual
        result = self.conv(x, weights, *with_residual)
        np.testing.assert_allclose(result, np.maximum(sums, 0), atol=1e-5)
        result = self.conv(x, weights, *with_residual, "--bias", self.save(bias, "bias.npy"))
        np.testing.assert_allclose(result, np.maximum(sums + bias[:, None, None], 0), atol=1e-5)

    def test_an_empty_batch_gives_an_empty_result(self):
        result = self.result("conv", "f32:0x3x8x8", "f32:5x3x3x3", "--stride", 2)
        self.assertEqual(result.shape, (0, 5, 3, 3))

    def test_tf32_takes_the_tensor_cores(self):
        call = "dump", "conv", "f32:8x28x28x64", "f32:64x3x3x64", "--layout", "nhwc", "--emit", "ir"
        self.assertNotIn("wgmma", self.text(*call))
        self.assertIn("wgmma", self.text(*call, "--tf32"))

    def test_a_bundle_of_a_workload_serves_its_call(self):
        call = (
            "conv f32:1x6x6x4 f32:4x3x3x4 --layout nhwc --stride 2,1 --padding 1 --residual f32:4"
        )
        (self.folder / "calls.txt").write_text(f"{call}\n")
        self.succeed("dump", "--emit", "bundle", "--workload", "calls.txt", "-o", "conv.kbundle")
        strictly = "--bundle", "conv.kbundle", "--strict-bundles"
        kernels = self.json("dump", *call.split(), "--emit", "stats", *strictly)
        self.assertEqual({kernel["origin"] for kernel in kernels}, {"bundle"})

    def test_bad_input_is_refused_with_its_values(self):
        call = "run", "conv", "f32:1x6x5x5"
        self.assert_refused(r"(?=.*\b6\b).*\b4\b", *call, "f32:8x2x3x3", "--groups", 4)
        self.assert_refused(r"(?=.*\b9\b).*\b7\b", *call, "f32:8x6x9x3", "--padding", 1)
        self.assert_refused(r"(?=.*stride).*\b0\b", *call, "f32:8x6x3x3", "--stride", "1,0")
        self.assert_refused(r"(?=.*bias)(?=.*\b7\b).*\b8\b", *call, "f32:8x6x3x3", "--bias=f32:7")
        self.assert_refused("dilation", *call, "f32:8x6x3x3", "--dilation", "1,1,1")
        self.assert_refused("padding", *call, "f32:8x6x3x3", "--padding", -1)
