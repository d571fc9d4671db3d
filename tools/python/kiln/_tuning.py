"""`@kiln.autotune`."""

import gc
import inspect
import re
import types
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, NoReturn

from . import _keys, _native
from ._errors import ArgumentError
from ._kernel import Kernel, Role
from ._slots import leaves, rebuilt

Config = Mapping[str, object]


def _described(value: object, within: tuple[int, ...] = ()) -> str:
    """Like `repr`, but with no address, so that every process has the same text."""
    if isinstance(value, int | float | str | bytes | None):
        return repr(value)
    if id(value) in within:
        return "..."

    def each(items: Iterable[object]) -> list[str]:
        return [_described(item, (*within, id(value))) for item in items]

    match value:
        case tuple() | list():
            return f"({', '.join(each(value))})"
        case Set():
            return f"{{{', '.join(sorted(each(value)))}}}"
        case types.CodeType():
            text = str(each([value.co_code, value.co_names, value.co_consts]))
            return f"{value.co_name}#{zlib.crc32(text.encode()):08x}"
        case types.FunctionType():
            cells = [gc.get_referents(cell) for cell in value.__closure__ or ()]
            return " ".join(each([value.__code__, *cells, *(value.__defaults__ or ())]))
        case type():
            return value.__qualname__
    parts = _keys.parts(value)
    if parts is value:
        return re.sub(r" at 0x\w+", "", repr(value))
    return type(value).__qualname__ if parts is None else each([parts])[0]


def _grid_of(function: Callable[..., Any], config: Config) -> Any:
    """Calls it with the tuned constants that it names."""
    if isinstance(function, types.FunctionType):  # This is far quicker than its signature.
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_all = bool(code.co_flags & inspect.CO_VARKEYWORDS)
    else:
        parameters = inspect.signature(function).parameters
        names = tuple(parameters)
        takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    given = {name: value for name, value in config.items() if takes_all or name in names}
    if len(given) < len(names):
        try:
            inspect.signature(function).bind(**given)
        except TypeError as error:
            raise TypeError(
                f"{_native._line()}: a grid's function gets the tuned constants by name, so it is "
                f"{error}; write lambda {', '.join(config)}: ..., or lambda **meta: ..."
            ) from None
    return function(**given)


class TunedKernel:
    """A kernel whose launches take the fastest of some values for its constants."""

    def __init__(self, kernel: Kernel, configs: Sequence[Config], revision: str) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(
                f"{_native._line()}: autotune takes a kernel, and not {type(kernel).__name__}; "
                "put @kiln.kernel below @kiln.autotune"
            )
        texts = [", ".join(f"{name}={_described(x)}" for name, x in c.items()) for c in configs]
        names = [f"{text} #{i}" if text in texts[:i] else text for i, text in enumerate(texts)]
        self.kernel = kernel
        self._configs = dict(zip(names, configs, strict=True))
        self.tuned = {name for config in configs for name in config}
        if unknown := self.tuned - {each.name for each in kernel.parameters}:
            raise ArgumentError(f"{kernel.__name__} has no parameter {min(unknown)} to tune")
        # A stored winner goes stale with the kernel's code.
        code = kernel.function.__code__.co_code.hex()
        self._tuner = _native._Autotuner(kernel.__name__, names, f"{revision} {code}")
        self._winners: dict[Hashable, Config] = {}

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """The grid may be a function, which gets those tuned constants that it names."""
        return lambda *args, **kwargs: self._launch(grid, self._named(args, kwargs))

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        self.kernel(*args, **kwargs)

    def _named(self, args: Sequence[object], kwargs: Config) -> dict[str, Any]:
        names = [each.name for each in self.kernel.parameters]
        if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
            self.kernel[0](*args, **kwargs)  # It says what is wrong.
        return dict(zip(names, args, strict=False)) | dict(kwargs)

    def _launch_with(self, grid: Any, given: Config, config: Config) -> None:
        self.kernel[_grid_of(grid, config) if callable(grid) else grid](**given, **config)

    def _launch(self, grid: Any, given: dict[str, Any]) -> None:
        roles = dict(zip((x.name for x in self.kernel.parameters), self.kernel.roles, strict=True))
        tensors = {
            name: value
            for name, value in given.items()
            if roles.get(name) in (Role.IN, Role.OUT) and value is not None
        }
        every = leaves(list(tensors.values()))
        if chosen := self.tuned & given.keys():
            raise TypeError(
                f"{_native._line()}: the tuner chooses {min(chosen)}; leave it out, or launch "
                f"{self.kernel.__name__}.kernel"
            )
        if not all(hasattr(tensor, "__dlpack__") for tensor in every):
            # A plain launch says which argument is no tensor.
            return self._launch_with(grid, given, next(iter(self._configs.values())))
        stream = _native.stream_of(*every)
        constants = _described([x for x in given.items() if roles.get(x[0]) == Role.CONSTANT])
        # The tuner rounds each size up to a power of two.
        sizes = [(max(n, 1) - 1).bit_length() for tensor in every for n in tensor.shape]
        key = stream.device, constants, tuple(sizes), tuple(tensor.dtype for tensor in every)
        if key not in self._winners:
            views = {
                name: rebuilt(value, map(_native.from_dlpack, leaves(value)))
                for name, value in tensors.items()
            }
            outputs = [name for name in views if roles[name] == Role.OUT]

            def launch(on: _native.Stream, candidate: str, others: list[_native.Tensor]) -> None:
                written = rebuilt([views[name] for name in outputs], iter(others))
                with on:
                    own = given | views | dict(zip(outputs, written, strict=True))
                    self._launch_with(grid, own, self._configs[candidate])

            dtypes = [view.dtype for view in leaves(list(views.values()))]
            written = leaves([views[name] for name in outputs])
            layout = f"{sizes} {constants}"
            winner = self._tuner.tune(stream, dtypes, (), layout, written, launch)
            if winner is None:  # A capture cannot be tuned in.
                return self._launch_with(grid, given, next(iter(self._configs.values())))
            self._winners[key] = self._configs[winner]
        return self._launch_with(grid, given, self._winners[key])


def autotune(configs: Sequence[Config], revision: str = "") -> Callable[[Kernel], TunedKernel]:
    """Has a kernel's first launch for each dtype and size time these values of its constants.

    The first must fit every problem. Any other that raises a `kiln.Error`, or gives another result,
    is skipped. Winners are kept on disk; change `revision` when a helper's change outdates them.
    """
    return lambda kernel: TunedKernel(kernel, configs, revision)
