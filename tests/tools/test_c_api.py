"""The C API from Python on the simulator, with NumPy's own DLTensors and NumPy as the oracle."""

import gc
import itertools
import os
import sys
import unittest
from ctypes import CDLL, c_size_t

import numpy as np

from command import EXAMPLES, LIBRARIES
from convolution import convolve

os.environ["KILN_LIBRARY"] = str(LIBRARIES / "libkiln.so")
sys.path.append(str(EXAMPLES))
import kiln_ctypes as kiln


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def rms_norm(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


class CApi(unittest.TestCase):
    def setUp(self):
        self.device = kiln.Device("sim")
        self.stream = kiln.Stream(self.device)
        self.x = np.random.default_rng(1).normal(size=(6, 10))

    def test_each_family_writes_into_a_gapped_view_and_nowhere_else(self):
        x, weight = self.x, np.linspace(1, 2, 10)
        for name, operands, options, wanted in (
            ("sum", [x.T], {"axes": [-1]}, x.sum(0)),
            ("argmax", [x[::-1, ::2]], {"axes": [1]}, x[::-1, ::2].argmax(1)),
            ("var", [x], {"axes": [0], "keepdims": 1}, x.var(0, keepdims=True)),
            ("softmax", [x], {"axes": [0], "strategy": b"heuristic"}, softmax(x, 0)),
            ("rms_norm", [x, weight], {"eps": 0.5}, rms_norm(x, weight, 0.5)),
            ("cumsum", [x], {}, x.cumsum()),
            ("transpose", [x], {}, x.T),
        ):
            with self.subTest(name):
                memory = np.full((*wanted.shape, 2), 77, wanted.dtype)
                self.stream.run(name, operands, memory[..., 1], **options)
                np.testing.assert_allclose(memory[..., 1], wanted, rtol=1e-12)
                np.testing.assert_array_equal(memory[..., 0], 77)
                made = np.asarray(self.stream.run_new(name, operands, **options))
                self.assertEqual((made.dtype, made.shape), (wanted.dtype, wanted.shape))
                np.testing.assert_allclose(made, wanted, rtol=1e-12)

    def test_a_matmul_takes_a_bias_and_an_activation(self):
        x, bias = self.x, np.linspace(-1, 1, 6)
        lent = kiln.Borrowed([bias])
        made = self.stream.run_new("matmul", [x, x.T], bias=lent._as_parameter_, activation=b"relu")
        np.testing.assert_allclose(np.asarray(made), np.maximum(x @ x.T + bias, 0), atol=1e-13)

    def test_an_operation_that_a_library_registers_is_run_by_its_name(self):
        CDLL(str(LIBRARIES / "libcount_above.so"))
        for strategy in b"one_cube", b"split":
            made = self.stream.run_new("count_above", [self.x], strategy=strategy)
            self.assertEqual(np.asarray(made), (self.x > 0).sum())

    def test_an_empty_result_is_an_empty_array(self):
        made = self.stream.run_new("gelu", [np.zeros((0, 3), np.float32)])
        self.assertEqual(np.array(made).shape, (0, 3))

    def test_a_convolution_takes_all_its_options_and_follows_the_order_of_its_input(self):
        random = np.random.default_rng(2)
        x = random.normal(size=(2, 7, 8, 4)).transpose(0, 3, 1, 2)
        weights, bias = random.normal(size=(6, 2, 3, 2)), random.normal(size=6)
        window = {"stride": (2, 1), "padding": 1, "padding_after": (0, 2), "dilation": (1, 2)}
        sums = convolve(x, weights, groups=2, **window)
        residual = random.normal(size=sums.shape)
        lent = kiln.Borrowed([bias]), kiln.Borrowed([residual])
        made = self.stream.run_new(
            "conv",
            [x, weights],
            groups=2,
            bias=lent[0]._as_parameter_,
            residual=lent[1]._as_parameter_,
            activation=b"relu",
            **window,
        )
        wanted = np.maximum(sums + bias[:, None, None] + residual, 0)
        np.testing.assert_allclose(np.asarray(made), wanted, atol=1e-13)
        self.assertTrue(np.asarray(made).transpose(0, 2, 3, 1).flags.c_contiguous)

        operands = [np.moveaxis(each, 1, -1) for each in (x, weights)]
        out = np.zeros(np.moveaxis(sums, 1, -1).shape)
        self.stream.run("conv", operands, out, groups=2, layout=b"nhwc", **window)
        np.testing.assert_allclose(np.moveaxis(out, -1, 1), sums, atol=1e-13)

    def test_every_dtype_that_numpy_exports_is_taken(self):
        for dtype in "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8":
            x = np.arange(-3, 4).astype(dtype)
            made = np.asarray(self.stream.run_new("max", [x]))
            self.assertEqual((made.dtype, made.shape, made), (x.dtype, (), x.max()))

    def test_a_result_outlives_its_stream_and_its_device(self):
        made = np.asarray(self.stream.run_new("transpose", [self.x]))
        del self.stream, self.device
        gc.collect()
        np.testing.assert_array_equal(made, self.x.T)

    def test_a_kernel_of_text_takes_a_scalar_and_tensors(self):
        kernel = kiln.Kernel(self.device, (EXAMPLES / "scale_and_count.kir").read_bytes(), "s.kir")
        x = self.x.astype(np.float32).ravel()
        y, negatives = np.zeros_like(x), np.zeros(1, np.uint32)
        self.stream.launch(kernel, 1, np.array(2.5), x, y, negatives)
        self.stream.synchronize()
        np.testing.assert_array_equal(y, x * np.float32(2.5))
        self.assertEqual(negatives[0], (x < 0).sum())
        with self.assertRaisesRegex(kiln.KilnError, r"s\.kir:16: .*out of bounds") as fault:
            self.stream.launch(kernel, 1, np.array(2.5), x, y[:5], negatives)
        self.assertEqual(fault.exception.status, 4)

    def test_an_unknown_keyword_is_an_error_that_names_it(self):
        for keyword in "axis", "dim", "keepdim", "size":
            with self.assertRaisesRegex(TypeError, f"no option '{keyword}'.*axes.*keepdims"):
                self.stream.run_new("sum", [self.x], **{keyword: 1})

    def test_a_read_only_array_is_an_input_and_never_an_output(self):
        frozen = np.frombuffer(self.x.tobytes()).reshape(self.x.shape)
        for x in frozen, frozen[::-1, 1::2], np.broadcast_to(self.x[0], (3, 10)):
            made = np.asarray(self.stream.run_new("sum", [x], axes=[0]))
            np.testing.assert_allclose(made, x.sum(0), rtol=1e-12)
        with self.assertRaisesRegex(ValueError, "read-only"):
            self.stream.run("gelu", [self.x], frozen)

        kernel = kiln.Kernel(self.device, (EXAMPLES / "scale_and_count.kir").read_bytes(), "s.kir")
        x, y = np.frombuffer(np.ones(4, np.float32).tobytes(), np.float32), np.zeros(4, np.float32)
        self.stream.launch(kernel, 1, np.array(2.5), x, y, np.zeros(1, np.uint32))
        np.testing.assert_array_equal(y, 2.5)
        with self.assertRaisesRegex(ValueError, "read-only"):
            self.stream.launch(kernel, 1, np.array(2.5), y, x, np.zeros(1, np.uint32))

    def test_the_operations_are_listed_in_order(self):
        names = (kiln.library.kiln_operation_name(c_size_t(i)) for i in itertools.count())
        listed = list(itertools.takewhile(bool, names))
        self.assertEqual(listed, sorted(listed))
        self.assertLessEqual({b"sum", b"gelu", b"layer_norm", b"cumsum"}, set(listed))
