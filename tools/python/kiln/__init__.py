"""Kiln: a JIT compiler for kernels on NVIDIA's GPUs and on the CPU, with a library of operations.

>>> import kiln, numpy
>>> kiln.ops.sum(numpy.ones((2, 3), "float32"), axis=1).tolist()
[3.0, 3.0]
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import ops as ops
from ._errors import ArgumentError as ArgumentError
from ._errors import Error as Error
from ._kernel import Bool as Bool
from ._kernel import Float as Float
from ._kernel import Int as Int
from ._kernel import Kernel as Kernel
from ._kernel import Number as Number
from ._kernel import kernel as kernel
from ._libraries import empty_like as empty_like
from ._libraries import upload as upload
from ._native import *  # noqa: F403
from ._native import __version__ as __version__
from ._pipeline import Pipeline as Pipeline
from ._tuning import autotune as autotune

if _TYPE_CHECKING:
    from . import testing as testing
else:

    def __getattr__(name: str) -> object:
        if name != "testing":
            raise AttributeError(f"module 'kiln' has no attribute {name!r}")
        import kiln.testing

        return kiln.testing


def cmake_dir() -> str:
    """The folder to give CMake as `kiln_DIR`, for a C++ program that links this Kiln."""
    return f"{__file__.rpartition('/')[0]}/lib/cmake/kiln"
