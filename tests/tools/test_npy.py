"""The .npy reader: every form of one array gives the same result, and broken files are refused."""

import io
import pickle
import struct

import numpy as np

from command import DTYPES, CommandTest

# From 10 up, gelu is the identity in f32, so its result shows what was read.
ARRAY = np.arange(10, 34, dtype=np.float32).reshape(2, 3, 4)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text) + 1) + text.encode() + b"\n" + data


def with_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}")


class NpyTest(CommandTest):
    def file(self, contents):
        (self.folder / "input.npy").write_bytes(contents)
        return "input.npy"


class Forms(NpyTest):
    def assert_reads(self, contents, expected):
        result = self.result("gelu", self.file(contents), "--dtype", "f32")
        self.assertEqual(result.shape, expected.shape)
        np.testing.assert_array_equal(result, expected)

    def test_versions_1_to_3_are_read(self):
        for major in 1, 2, 3:
            self.assert_reads(saved(ARRAY, (major, 0)), ARRAY)

    def test_big_endian_fortran_order_is_read_in_every_dtype(self):
        for name, dtype in DTYPES.items():
            if name != "bool":
                with self.subTest(name):
                    swapped = ARRAY.astype(np.dtype(dtype).newbyteorder(">"), order="F")
                    self.assert_reads(saved(swapped), ARRAY)

    def test_fortran_order_sums_to_the_same_bits(self):
        x = np.random.default_rng(1).normal(size=(37, 101)).astype(np.float32)
        plain = self.result("sum", self.save(x))
        self.assertEqual(self.result("sum", self.save(np.asfortranarray(x))), plain)

    def test_an_array_may_have_no_axes_no_elements_or_eight_axes(self):
        for shape in (), (0,), (3, 0, 2), (1, 2, 1, 2, 1, 2, 1, 2):
            x = np.full(shape, 12, np.float32)
            self.assert_reads(saved(x), x)
            self.assertEqual(self.result("sum", self.save(x)), x.sum())

    def test_other_writers_headers_are_read(self):
        for header in (
            '{"shape":(2,3,4),"fortran_order":False,"descr":"<f4"}',
            "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2L, 3L, 4L), }",
            " { 'fortran_order' : False ,\n 'descr' : '=f4' , 'shape' : ( 2 , 3 , 4 , ) } ",
        ):
            with self.subTest(header):
                self.assert_reads(with_header(header, ARRAY.tobytes()), ARRAY)

    def test_any_non_zero_byte_is_one_true(self):
        x = np.uint8([0, 1, 2, 255]).view(np.bool_)
        self.assertEqual(self.result("sum", self.save(x)), 3)

    def test_a_pipe_is_read(self):
        x = np.arange(50000)
        for name in "-", "/dev/stdin":
            self.assertEqual(self.result("sum", name, input=saved(x)), x.sum())

    def test_bytes_after_the_array_are_noted(self):
        process = self.succeed("run", "sum", self.file(saved([1, 2]) + saved([4])))
        self.assertEqual(process.stdout, b"3\n")
        self.assertIn(b"the rest is ignored", process.stderr)


class Refusals(NpyTest):
    def assert_all_refused(self, cases):
        for contents, cause in cases:
            with self.subTest(contents[:80]):
                self.assert_refused(f"input.npy: .*{cause}", "run", "sum", self.file(contents))
                self.assert_refused(cause, "run", "sum", "-", input=contents)

    def test_a_file_cut_anywhere_is_truncated(self):
        self.assert_all_refused((saved(ARRAY)[:end], "truncated") for end in (3, 7, 9, 50, 128, -1))

    def test_an_unsupported_dtype_is_named(self):
        self.assert_all_refused(
            (saved(np.zeros(2, dtype)), cause)
            for dtype, cause in [
                (object, "pickled"),
                ([("a", "f4"), ("b", "i4")], "records"),
                ("c8", "complex"),
                ("U3", "strings"),
                ("S3", "strings"),
                ("M8[s]", "datetimes"),
                ("V2", "raw bytes"),
                (np.longdouble, "up to 64 bits"),
            ]
        )

    def test_another_kind_of_file_is_named(self):
        archive = io.BytesIO()
        np.savez(archive, x=ARRAY)
        self.assert_all_refused(
            [
                (archive.getvalue(), "npz"),
                (pickle.dumps(ARRAY), "pickle"),
                (b"1,2,3\n4,5,6\n", "not a .npy file"),
                (b"", "empty"),
                (b"\x93NUMPY\4\0" + saved(ARRAY)[8:], "version 4.0"),
            ]
        )

    def test_an_impossible_size_is_refused_before_it_is_allocated(self):
        self.assert_all_refused(
            [
                (with_shape((10**18,)), "too large"),
                (with_shape((2**32, 2**32)), "too large"),
                (with_shape((10**15,)), "truncated"),
                (with_shape((10**30,)), "extent"),
                (with_shape((-1,)), "extent"),
                (with_shape((1,) * 9), "at most 8 axes"),
                (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "truncated"),
            ]
        )

    def test_a_malformed_header_is_refused(self):
        self.assert_all_refused(
            (with_header(header), cause)
            for header, cause in [
                ("{'descr': '<f4', 'shape': ()}", "lacks fortran_order"),
                ("{'shape': (), 'shape': ()}", "once each"),
                ("{'fortran_order': 0}", "True or False"),
                ("{'descr': '<f4", "closing quote"),
                ("{'shape': (2 3)}", "malformed"),
            ]
        )

    def test_a_folder_or_a_missing_file_is_refused(self):
        self.assert_refused("Is a directory", "run", "sum", self.folder)
        self.assert_refused("missing.npy: No such file", "run", "sum", "missing.npy")
