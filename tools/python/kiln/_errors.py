"""The exceptions that Kiln raises, besides Python's own."""

from . import _native


class Error(RuntimeError):
    """Its text says where, what and how to mend it."""

    kind = _native.ErrorKind.INVALID_KERNEL


class ArgumentError(Error, ValueError):
    """A call got a value that it cannot take."""

    kind = _native.ErrorKind.INVALID_ARGUMENT


Error.__module__ = ArgumentError.__module__ = "kiln"
_native._set_error_classes(Error, ArgumentError)
