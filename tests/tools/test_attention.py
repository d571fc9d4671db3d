"""Attention through the command and the C API, with a score function as text."""

import os
import sys

import numpy as np

from command import EXAMPLES, LIBRARIES, CommandTest

os.environ["KILN_LIBRARY"] = str(LIBRARIES / "libkiln.so")
sys.path.append(str(EXAMPLES))
import kiln_ctypes as kiln

TIMES_KEY = """kir 1
function "times_key" {
  %score = parameter rank=0 : f32
  %sequence = parameter rank=0 : i32
  %head = parameter rank=0 : i32
  %query = parameter rank=0 : i32
  %key = parameter rank=0 : i32
  %factor = cast %key : f32
  %product = multiply %score, %factor : f32
  yield %product
}
"""


class Attention(CommandTest):
    def setUp(self):
        super().setUp()
        self.operands = list(np.random.default_rng(1).normal(size=(3, 1, 2, 20, 8)).astype("f4"))
        q, k, v = (x.astype("f8") for x in self.operands)
        weights = np.tril(np.exp(q @ k.swapaxes(2, 3) * 0.125 * np.arange(20)))
        self.wanted = weights / weights.sum(3, keepdims=True) @ v

    def test_the_command_takes_a_function_from_a_file(self):
        (self.folder / "score.kir").write_text(TIMES_KEY)
        files = map(self.save, self.operands, ["q.npy", "k.npy", "v.npy"])
        options = "--causal", "--scale", "0.125", "--score", "score.kir"
        result = self.result("attention", *files, *options)
        np.testing.assert_allclose(result, self.wanted, atol=2e-5)

    def test_the_c_api_takes_a_functions_text(self):
        stream = kiln.Stream(kiln.Device("sim"))
        options = {"causal": 1, "scale": 0.125, "score": TIMES_KEY.encode()}
        result = stream.run_new("attention", self.operands, **options)
        np.testing.assert_allclose(np.asarray(result), self.wanted, atol=2e-5)
