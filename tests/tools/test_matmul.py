"""kiln run matmul, against NumPy in f64."""

import numpy as np

from command import CommandTest, device_for


class Matmul(CommandTest):
    def setUp(self):
        super().setUp()
        random = np.random.default_rng(1)
        self.a, self.b, self.bias = (
            random.normal(size=shape).astype(np.float16) for shape in [(2, 37, 150), (150, 41), 41]
        )
        self.files = self.save(self.a, "a.npy"), self.save(np.asfortranarray(self.b), "b.npy")
        self.product = self.a.astype(np.float64) @ self.b.astype(np.float64)

    def test_every_listed_strategy_gives_the_product(self):
        for strategy in self.text("list", "matmul").split():
            with self.subTest(strategy):
                call = "matmul", *self.files, "--strategy", strategy, "--out-dtype", "f32"
                dtype = {"tma_mma": "f64", "tma_fma": "f32"}.get(strategy, "f16")
                result = self.result(*call, "--dtype", dtype, "--device", device_for(strategy))
                np.testing.assert_allclose(result, self.product, atol=1e-3)

    def test_a_bias_and_an_activation_follow_the_product(self):
        bias = self.save(self.bias, "bias.npy")
        result = self.result("matmul", *self.files, "--bias", bias, "--activation", "silu")
        shifted = self.product + self.bias
        self.assertEqual(result.dtype, np.float16)
        np.testing.assert_allclose(result, shifted / (1 + np.exp(-shifted)), rtol=1e-3, atol=1e-3)

    def test_tf32_takes_the_tensor_cores(self):
        call = "dump", "matmul", "f32:256x256", "f32:256x256", "--emit", "ir"
        self.assertNotIn("wgmma", self.text(*call))
        self.assertIn("wgmma", self.text(*call, "--tf32"))

    def test_bad_input_is_refused_with_its_cause(self):
        self.assert_refused(
            "has 5 columns, and the second 4 rows", "run", "matmul", "f32:4x5", "f32:4x5"
        )
        call = "run", "matmul", *self.files
        self.assert_refused("does not broadcast", *call, "--bias", "f16:7")
        self.assert_refused("takes one of none, relu", *call, "--activation", "tanh", status=2)
