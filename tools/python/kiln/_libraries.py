"""What DLPack leaves to each library: its streams, its allocator and its dtypes.

No library is imported here before one of its tensors has been seen.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from . import _native, ops
from ._errors import ArgumentError
from ._native import DType, Stream, Tensor

Allocator = Callable[[], Any]

NAMES = {
    DType.boolean: "bool",
    DType.bf16: "bfloat16",
    DType.e4m3: "float8_e4m3fn",
    DType.e5m2: "float8_e5m2",
    **{DType[f"f{bits}"]: f"float{bits}" for bits in (16, 32, 64)},
    **{DType[f"i{bits}"]: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{DType[f"u{bits}"]: f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPES = {name: dtype for dtype, long in NAMES.items() for name in (long, str(dtype))}
_NOT_IN_NUMPY = (DType.bf16, DType.e4m3, DType.e5m2)


def _name_of(dtype: Any) -> str:
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


def dtype_of(given: Any) -> DType:
    """For a name, or another library's dtype."""
    name = _name_of(given)
    if name not in _DTYPES:
        raise ArgumentError(f"Kiln has no dtype {given!r}; give one such as kiln.f32 or 'bfloat16'")
    return _DTYPES[name]


def _is_same_dtype(own: DType, other: object) -> Any:
    """`x.dtype == numpy.float32` must not be false for f32."""
    if isinstance(other, DType):
        return own is other
    known = _DTYPES.get(_name_of(other))
    return NotImplemented if known is None else known is own


DType.__eq__ = _is_same_dtype  # type: ignore[method-assign, assignment]


def typed_number(given: Any) -> _native.Scalar | None:
    """One of NumPy's numbers, with its dtype."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(given, numpy.generic):
        return None
    return _native.Scalar(given.item(), dtype_of(given.dtype))


class Library:
    """Any library with `__dlpack__`. Kiln allocates its results."""

    requires_grad: object = None
    is_neg: Callable[[Any], bool] | None = None
    forward_mode: dict[str, Any] | None = None
    is_immutable = False

    def export(self, tensor: Any, stream: int | None) -> object:
        """A capsule whose memory is ready for work on that stream."""
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:  # The protocol has a consumer ask again, in its older form.
            return tensor.__dlpack__(stream=stream)

    def current_stream(self, ordinal: int) -> Any:
        """An object whose `ptr` is the CUstream, or None if the library does not tell."""
        return None

    def adopt(self, results: list[Tensor]) -> list[Any]:
        """Results in Kiln's memory, as the caller gets them."""
        return results

    def allocator(self, first: Any, results: Sequence[Tensor]) -> Allocator | None:
        """A function that makes results like these, on the device of a call's first tensor."""
        each = [made for result in results if (made := self.allocator_of(first, result))]
        if len(each) < len(results):
            return None
        return each[0] if len(each) == 1 else lambda: tuple(one() for one in each)

    def allocator_of(self, first: Any, result: Tensor) -> Allocator | None:
        """The same, for one result."""
        return None


class _NumPy(Library):
    module = "numpy"

    def allocator_of(self, first: Any, result: Tensor) -> Allocator | None:
        if result.dtype in _NOT_IN_NUMPY:
            return None
        empty = importlib.import_module(self.module).empty
        order = sorted(range(result.ndim), key=lambda axis: -result.strides[axis])
        shape = [result.shape[axis] for axis in order]
        axes = [order.index(axis) for axis in range(result.ndim)]
        name = NAMES[result.dtype]
        return self.beside(first, lambda: empty(shape, name).transpose(axes))

    def beside(self, first: Any, allocate: Allocator) -> Allocator:
        return allocate


class _CuPy(_NumPy):
    module = "cupy"

    def current_stream(self, ordinal: int) -> Any:
        return sys.modules["cupy"].cuda.get_current_stream(ordinal)

    def beside(self, first: Any, allocate: Allocator) -> Allocator:
        device = first.device.id

        def allocate_there() -> Any:
            with sys.modules["cupy"].cuda.Device(device):
                return allocate()

        return allocate_there


class _Jax(Library):
    is_immutable = True

    def adopt(self, results: list[Tensor]) -> list[Any]:
        return [importlib.import_module("jax.dlpack").from_dlpack(result) for result in results]


class _Torch(Library):
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self.records_gradients = self._torch.is_grad_enabled
        self.requires_grad = self._torch.Tensor.requires_grad
        self.is_neg = self._torch.Tensor.is_neg
        self.forward_mode = vars(self._torch.autograd.forward_ad)

    def has_tangent(self, tensor: Any) -> bool:
        return self._torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None

    def export(self, tensor: Any, stream: int | None) -> object:
        return super().export(tensor.detach(), stream if tensor.is_cuda else None)

    def current_stream(self, ordinal: int) -> Any:
        stream = self._torch.cuda.current_stream(ordinal)
        stream.ptr = stream.cuda_stream
        return stream

    def allocator_of(self, first: Any, result: Tensor) -> Allocator | None:
        shape, strides = result.shape, result.strides
        dtype = getattr(self._torch, NAMES[result.dtype])
        if first.is_cuda and self._torch.cuda.device_count() > 1:
            return partial(
                self._torch.empty_strided, shape, strides, dtype=dtype, device=first.device
            )
        # torch.compile's own allocator takes half as long, but knows only the current GPU.
        guards = self._torch._C._dynamo.guards
        empty = guards._empty_strided_cuda if first.is_cuda else guards._empty_strided_cpu
        return partial(empty, shape, strides, dtype)


_LIBRARIES = {"numpy": _NumPy, "cupy": _CuPy, "jax": _Jax, "jaxlib": _Jax, "torch": _Torch}


def _refuse_masks(kind: type) -> None:
    if issubclass(kind, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise ArgumentError(
            f"{_native._line()}: Kiln would ignore a masked array's mask; give x.filled(value)"
        )


def library_of(kind: type) -> Library | None:
    """None unless that is a type of tensors."""
    if not hasattr(kind, "__dlpack__"):
        return None
    _refuse_masks(kind)
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_LIBRARIES[name] for name in packages if name in _LIBRARIES), Library)()


def to_numpy(tensor: Tensor) -> Any:
    """A copy on the host."""
    import numpy

    if tensor.dtype in _NOT_IN_NUMPY:
        tensor = ops.cast(tensor, out_dtype=DType.f32)
    return numpy.frombuffer(tensor.tobytes(), NAMES[tensor.dtype]).reshape(tensor.shape).copy()


def upload(array: Any, dtype: object = None, stream: Stream | None = None) -> Tensor:
    """A copy of a NumPy array, or of whatever makes one, on a device. A dtype converts it there."""
    import numpy

    _refuse_masks(type(array))
    host = numpy.asarray(array)
    tensor = _native._upload(host.tobytes(), host.shape, dtype_of(host.dtype), stream)
    return tensor if dtype is None else ops.cast(tensor, out_dtype=dtype)


def empty_like(tensor: Any, shape: Sequence[int] | None = None, dtype: object = None) -> Any:
    """A new contiguous tensor of the same library, on the same device."""
    own = _native.from_dlpack(tensor)
    like = _native.placeholder(own.shape if shape is None else shape, dtype or own.dtype)
    library = None if isinstance(tensor, Tensor) else library_of(type(tensor))
    allocate = library and library.allocator_of(tensor, like)
    if allocate:
        return allocate()
    return _native.empty(like.shape, like.dtype, _native.stream_of(tensor))
