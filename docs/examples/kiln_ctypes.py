"""How another language binds the C API, shown with ctypes on NumPy's arrays.

A Python program is better served by the `kiln` package.
"""

import ctypes
import os
import re
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

library = ctypes.CDLL(os.environ.get("KILN_LIBRARY", "libkiln.so"))
library.kiln_last_error.restype = c_char_p
library.kiln_operation_name.restype = c_char_p

capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class KilnError(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(library.kiln_last_error().decode(errors="replace"))
        self.status = status


def check(status: int) -> None:
    if status != 0:
        raise KilnError(status)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Spatial(ctypes.Structure):
    _fields_ = (("count", c_size_t), ("values", c_int64 * 3))

    def __init__(self, numbers: int | Sequence[int]) -> None:
        listed = (numbers,) if isinstance(numbers, int) else tuple(numbers)
        super().__init__(len(listed), listed)


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("axes", POINTER(c_int64)),
        ("axis_count", c_size_t),
        ("eps", POINTER(c_double)),
        ("strategy", c_char_p),
        ("out_dtype", ctypes.c_uint32),
        ("keepdims", c_int32),
        ("bias", POINTER(DLTensor)),
        ("activation", c_char_p),
        ("tf32", c_int64),
        ("stride", Spatial),
        ("padding", Spatial),
        ("padding_after", Spatial),
        ("dilation", Spatial),
        ("groups", c_int64),
        ("layout", c_char_p),
        ("residual", POINTER(DLTensor)),
    )

    def __init__(self, axes: Sequence[int] = (), eps: float | None = None, **fields: Any) -> None:
        names = [field[0] for field in self._fields_ if field[0] not in ("size", "axis_count")]
        if unknown := sorted(fields.keys() - set(names)):  # ctypes would take any name.
            raise TypeError(f"there is no option {unknown[0]!r}; name one of {', '.join(names)}")
        listed = (c_int64 * len(axes))(*axes) if axes else None
        for name in fields.keys() & {"stride", "padding", "padding_after", "dilation"}:
            fields[name] = Spatial(fields[name])
        super().__init__(ctypes.sizeof(self), listed, len(axes), **fields)
        if eps is not None:
            self.eps = ctypes.pointer(c_double(eps))


def require_writable(array: Any) -> None:
    if not array.flags.writeable:
        raise ValueError("an output is a read-only array; write to a copy of it")


class Borrowed:
    """A C array of the tensors' DLTensors. Their shapes last as long as the capsules."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.capsules = [self.capsule(tensor) for tensor in tensors]
        views = [DLTensor.from_address(capsule_pointer(c, b"dltensor")) for c in self.capsules]
        self._as_parameter_ = (DLTensor * len(views))(*views)
        self.count = c_size_t(len(views))

    @staticmethod
    def capsule(tensor: Any) -> object:
        if not tensor.flags.writeable:
            # NumPy exports no such array, but it does export another view of its memory.
            interface = tensor.__array_interface__
            alias = SimpleNamespace(
                __array_interface__={**interface, "data": (interface["data"][0], False)},
                owner=tensor,
            )
            tensor = np.asarray(alias)
        return tensor.__dlpack__()


class Handle:
    """What a function makes from `arguments`, released along with this object."""

    def __init__(
        self, make: Callable[..., int], release: Callable[..., int], *arguments: Any
    ) -> None:
        self._as_parameter_ = c_void_p()
        check(make(*arguments, byref(self._as_parameter_)))
        weakref.finalize(self, release, self._as_parameter_)


class Device(Handle):
    def __init__(self, name: str) -> None:
        super().__init__(library.kiln_device_open, library.kiln_device_release, name.encode(), None)


class Kernel(Handle):
    def __init__(self, device: Device, text: bytes, name: str) -> None:
        arguments = device, text, c_size_t(len(text)), name.encode()
        super().__init__(library.kiln_kernel_compile, library.kiln_kernel_release, *arguments)
        parameters = re.findall(rb"^\s*%\S+\s*=\s*parameter\b.*", text, re.MULTILINE)
        self.outputs = [i for i, line in enumerate(parameters) if re.search(rb":\s*out\b", line)]


class Result:
    """A tensor that Kiln allocated. NumPy can view it with no copy."""

    def __init__(self, pointer: Any) -> None:
        weakref.finalize(self, library.kiln_result_release, pointer)
        view = pointer.contents
        kind = {0: "i", 1: "u", 2: "f", 6: "b"}.get(view.code, "V")
        self.__array_interface__ = {
            # NumPy refuses a null address, even for an empty array.
            "data": (view.data or ctypes.addressof(view), False),
            "shape": tuple(view.shape[: view.ndim]),
            "strides": tuple(stride * view.bits // 8 for stride in view.strides[: view.ndim]),
            "typestr": f"<{kind}{view.bits // 8}",
            "version": 3,
        }


class Stream(Handle):
    def __init__(self, device: Device) -> None:
        super().__init__(library.kiln_stream_wrap, library.kiln_stream_release, device, None)

    def run(self, operation: str, operands: Sequence[Any], out: Any, **options: Any) -> None:
        require_writable(out)
        inputs, outputs = Borrowed(operands), Borrowed([out])
        tensors = inputs, inputs.count, outputs, outputs.count
        check(library.kiln_run(self, operation.encode(), *tensors, byref(RunOptions(**options))))

    def run_new(self, operation: str, operands: Sequence[Any], **options: Any) -> Result:
        inputs, result = Borrowed(operands), POINTER(DLTensor)()
        tensors = inputs, inputs.count, byref(result), c_size_t(1)
        check(
            library.kiln_run_new(self, operation.encode(), *tensors, byref(RunOptions(**options)))
        )
        return Result(result)

    def launch(self, kernel: Kernel, cubes: int, *arguments: Any) -> None:
        """A scalar is a tensor on the host with no axes."""
        for position, argument in enumerate(arguments):
            if position in kernel.outputs:
                require_writable(argument)
        given = Borrowed(arguments)
        check(
            library.kiln_kernel_launch(kernel, self, (c_int64 * 3)(cubes, 1, 1), given, given.count)
        )

    def synchronize(self) -> None:
        check(library.kiln_stream_synchronize(self))
