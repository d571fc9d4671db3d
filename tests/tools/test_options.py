"""The options that only some operations take, such as --axis and --eps."""

from command import EXAMPLES, CommandTest

OPTIONS = {
    "--axis": ["-1"],
    "--keepdims": [],
    "--out-dtype": ["f32"],
    "--eps": ["1e-3"],
    "--bias": ["f32:1"],
    "--activation": ["relu"],
    "--tf32": [],
    "--stride": ["2"],
    "--padding": ["1,0"],
    "--padding-after": ["0,1"],
    "--dilation": ["2"],
    "--groups": ["2"],
    "--layout": ["nhwc"],
    "--residual": ["f32:1"],
}


class Options(CommandTest):
    def test_an_operation_takes_the_options_that_are_listed_and_no_other(self):
        lines = self.text("list").splitlines()
        for operation, line in zip(self.json("list"), lines, strict=True):
            name, taken = operation["name"], operation["options"]
            operands = ["f32:4x8", *["f32:8"] * (operation["operands"] - 1)]
            for option, value in OPTIONS.items():
                with self.subTest(name=name, option=option):
                    call = "dump", name, option, *value, *operands, "--emit", "ir"
                    self.assertEqual(option in line, option in taken)
                    if option in taken:
                        self.assertNotEqual(self.kiln(*call).returncode, 2)
                    else:
                        self.assert_refused(f"{name} takes no {option}", *call, status=2)

    def test_negative_axes_are_values_and_not_options(self):
        for axes in ["--axis", "-1"], ["--axis", "-1,-2"], ["--axis=-1,-2"], ["--axis", "0, 1"]:
            with self.subTest(axes):
                self.assert_refused("takes no --axis", "run", "gelu", *axes, "f32:4x4", status=2)

    def test_a_malformed_value_is_bad_usage(self):
        calls = {"--axis": ("sum", "f32:4"), "--eps": ("rms_norm", "f32:4")}
        conv = "conv", "f32:1x1x4", "f32:1x1x1"
        for option, values in {
            "--axis": ["x", "1,", "1.5", "0,1,2,3,4,5,6,7,8", "99999999999999999999"],
            "--eps": ["small", "-1", "inf", "nan"],
            "--stride": ["x", "1,", "2x2", "1,1,1,1"],
            "--padding": ["same"],
            "--padding-after": ["0.5"],
            "--dilation": ["99999999999999999999"],
            "--groups": ["all", "1,2"],
        }.items():
            for value in values:
                with self.subTest(option=option, value=value):
                    call = "run", *calls.get(option, conv), f"{option}={value}"
                    self.assert_refused(f'{option} takes .* not "{value}"', *call, status=2)
        self.assert_refused("one of nchw, nhwc", "run", *conv, "--layout=NHWC", status=2)
        self.assert_refused("a tensor's dtype", "run", "sum", "f32:4", "--out-dtype=real", status=2)

    def test_a_kir_file_takes_none(self):
        call = "dump", EXAMPLES / "scale_and_count.kir", "--emit", "ir", "--keepdims"
        self.assert_refused("a .kir file takes no --keepdims", *call, status=2)
