"""A tiny version of the ResNet-50 example on the simulator, against NumPy in f64."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

from command import COMMAND, EXAMPLES
from convolution import convolve, windows

sys.path.append(str(EXAMPLES / "resnet50"))
import draws

PROGRAM = Path(COMMAND).parent / "examples/resnet50"
# Its maps have both odd and even sizes, and the last has several pixels.
BATCH, SIZE, WIDTH = 2, 35, 8


def normed(layer, x):
    sums = convolve(x, layer.weights, stride=layer.stride, padding=layer.weights.shape[-1] // 2)
    gamma, beta, mean, variance = (
        each[:, None, None] for each in (layer.gamma, layer.beta, layer.mean, layer.variance)
    )
    return (sums - mean) / np.sqrt(variance + draws.EPSILON) * gamma + beta


def relu(x):
    return np.maximum(x, 0)


def forward(network, images):
    x = relu(normed(network.stem, images))
    x = windows(x, (3, 3), stride=2, padding=1, fill=-np.inf).max((-2, -1))
    for narrow, filters, widen, *projection in network.blocks:
        shortcut = normed(projection[0], x) if projection else x
        x = relu(normed(widen, relu(normed(filters, relu(normed(narrow, x))))) + shortcut)
    return x.mean((2, 3)) @ network.classifier.T + network.classifier_bias


class ResNet50(unittest.TestCase):
    def test_the_network_has_the_parameters_of_resnet50(self):
        network = draws.Draws().network(64)
        layers = [network.stem, *(layer for block in network.blocks for layer in block)]
        learnt = [each for layer in layers for each in (layer.weights, layer.gamma, layer.beta)]
        learnt += network.classifier, network.classifier_bias
        self.assertEqual(sum(each.size for each in learnt), 25_557_032)

    def test_the_graph_gives_the_logits_of_the_unfolded_network(self):
        file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "logits"
        options = "--batch", BATCH, "--size", SIZE, "--width", WIDTH, "--logits", file
        subprocess.check_output(
            [PROGRAM, *map(str, options)], env=os.environ | {"KILN_DEVICE": "sim"}
        )
        source = draws.Draws()
        wanted = forward(source.network(WIDTH), source.images(BATCH, SIZE))
        tolerance = 5e-3 * np.sqrt((wanted**2).mean())
        got = np.fromfile(file, np.float32).reshape(wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=tolerance, rtol=1e-3)
        # Or the images would be no part of the check.
        self.assertGreater(abs(wanted[0] - wanted[1]).mean(), 10 * tolerance)
