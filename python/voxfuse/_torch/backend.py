"""The back end of `torch.compile`, which finds it by its entry point."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, get_args

import torch
from torch import fx, nn
from torch.utils._python_dispatch import TorchDispatchMode

from .._arrays import Math
from .._errors import Error
from .._explanation import Explanation, Operation
from .._turns import turn
from .facts import Symbols
from .program import Program
from .region import Region

# Of each graph, the programs for so many sets of sizes are kept.
MOST_PROGRAMS = 64

_recorder: ContextVar[Callable[[Program], None] | None] = ContextVar("recorder", default=None)


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`mode` names settings of PyTorch's own compiler, and changes nothing here."""
    others = dict(options or {})
    math = others.pop("math", None)
    if others or math not in (None, *get_args(Math)):
        raise Error("options", f'is {options}; it takes "math": one of {", ".join(get_args(Math))}')
    symbols, kinds = Symbols(module), [_kind_of(it) for it in example_inputs]

    @functools.lru_cache(MOST_PROGRAMS)
    def program_for(values: tuple[Any, ...]) -> Program:
        with turn.get():
            return Program(symbols.specialised(values), kinds, math)

    def run(*args: Any) -> Any:
        program = program_for(symbols.values_in(args))
        results = program.forward(*args)
        if record := _recorder.get():
            record(program)
        return results

    return run


def _kind_of(argument: Any) -> str | None:
    if isinstance(argument, nn.Parameter):
        return "parameter"
    return "buffer" if hasattr(argument, "_dynamo_static_input_type") else None


class _ConvolutionCounter(TorchDispatchMode):
    """It also sees the code that Dynamo leaves out of its graphs."""

    count = 0

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += re.match(r"conv(olution|(_transpose)?\dd)\.", func.__name__) is not None
        return func(*args, **(kwargs or {}))


def explain(
    model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Explanation:
    programs: list[Program] = []
    token = _recorder.set(programs.append)
    try:
        with _ConvolutionCounter() as convolutions:
            torch.compile(model, backend=compile_graph)(*args, **kwargs)
    finally:
        _recorder.reset(token)
    numbers: dict[Region, int] = {}
    operations: list[Operation] = [it for program in programs for it in program.operations(numbers)]
    return Explanation(tuple(operations), len(programs), convolutions.count)
