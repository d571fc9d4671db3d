"""Attention through the command, with a score function in a file."""

import numpy as np

from command import CommandTest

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
    def test_the_command_takes_a_function_from_a_file(self):
        operands = list(np.random.default_rng(1).normal(size=(3, 1, 2, 20, 8)).astype("f4"))
        q, k, v = (x.astype("f8") for x in operands)
        weights = np.tril(np.exp(q @ k.swapaxes(2, 3) * 0.125 * np.arange(20)))
        wanted = weights / weights.sum(3, keepdims=True) @ v
        (self.folder / "score.kir").write_text(TIMES_KEY)
        files = map(self.save, operands, ["q.npy", "k.npy", "v.npy"])
        options = "--causal", "--scale", "0.125", "--score", "score.kir"
        result = self.result("attention", *files, *options)
        np.testing.assert_allclose(result, wanted, atol=2e-5)
