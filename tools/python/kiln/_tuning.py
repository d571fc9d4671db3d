"""`@kiln.autotune`."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from . import _native
from ._errors import ArgumentError
from ._kernel import Kernel, Role
from ._slots import leaves, rebuilt

Config = Mapping[str, object]


class TunedKernel:
    """A kernel whose launches take the fastest of some values for its constants."""

    def __init__(self, kernel: Kernel, configs: Sequence[Config], revision: str) -> None:
        names = [", ".join(f"{name}={value!r}" for name, value in c.items()) for c in configs]
        self.kernel = kernel
        self._configs = dict(zip(names, configs, strict=True))
        self._tuned = {name for config in configs for name in config}
        if unknown := self._tuned - {each.name for each in kernel.parameters}:
            raise ArgumentError(f"{kernel.__name__} has no parameter {min(unknown)} to tune")
        # A stored winner goes stale with the kernel's code.
        code = kernel.function.__code__.co_code.hex()
        self._tuner = _native._Autotuner(kernel.__name__, names, f"{revision} {code}")
        self._winners: dict[Hashable, Config] = {}

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """The grid may be a function, which gets those tuned constants that it names."""
        return lambda *args, **kwargs: self._launch(grid, self._named(args, kwargs))

    def _named(self, args: Sequence[object], kwargs: Config) -> dict[str, Any]:
        names = [each.name for each in self.kernel.parameters]
        if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
            self.kernel[0](*args, **kwargs)  # It says what is wrong.
        return dict(zip(names, args, strict=False)) | dict(kwargs)

    def _launch_with(self, grid: Any, given: Config, config: Config) -> None:
        if callable(grid):
            wanted = grid.__code__.co_varnames[: grid.__code__.co_argcount]
            takes_all = grid.__code__.co_flags & inspect.CO_VARKEYWORDS
            grid = grid(**{name: config[name] for name in (config if takes_all else wanted)})
        self.kernel[grid](**given, **config)

    def _launch(self, grid: Any, given: dict[str, Any]) -> None:
        roles = dict(zip((x.name for x in self.kernel.parameters), self.kernel.roles, strict=True))
        tensors = {
            name: value
            for name, value in given.items()
            if roles.get(name) in (Role.IN, Role.OUT) and value is not None
        }
        every = leaves(list(tensors.values()))
        stream = _native.stream_of(*every)
        constants = repr([x for x in given.items() if roles.get(x[0]) == Role.CONSTANT])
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
