"""A call of PyTorch as ONNX nodes, whose meaning the library already has."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx

from .facts import Fact, fact_of, name_of

Translate = TypeVar("Translate", bound=Callable[..., Any])


class Unsupported(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...] = ()


class Node(NamedTuple):
    name: str
    op: str
    inputs: Sequence[str]
    output: str
    attributes: Mapping[str, Any]


@dataclass(frozen=True)
class Operator:
    translate: Callable[..., Value]
    may_alias: bool  # its result may be a view of its input, which it does not change
    keeps_range: bool  # its result fits float16 if its inputs do


@dataclass
class Fragment:
    """Its nodes read the call's arguments under the names of their FX nodes."""

    call: str
    shape: tuple[int, ...]  # of the result
    device: torch.device
    operator: Operator
    result: str = ""
    nodes: list[Node] = field(default_factory=list)
    literals: dict[str, Any] = field(default_factory=dict)
    weights: set[str] = field(default_factory=set)  # arguments that must be constant
    picks: dict[str, int] = field(default_factory=dict)  # see `with_picks`

    def add(self, op: str, *inputs: Any, **attributes: Any) -> Value:
        """An input is a value, a number, a list of numbers, or None for one that is left out."""
        names = [self._name(given) for given in inputs]
        output = f"{self.call}/{len(self.nodes)}"
        self.nodes.append(Node(self.call, op, names, output, attributes))
        return Value(output)

    def weight(self, value: Value | None) -> Value | None:
        if value is not None:
            self.weights.add(value.name)
        return value

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return Value(self.add("Reshape", x, list(shape), allowzero=1).name, tuple(shape))

    def _name(self, given: Any) -> str:
        if given is None or isinstance(given, Value):
            return "" if given is None else given.name
        name = f"{self.call}/literal{len(self.literals)}"
        self.literals[name] = list(given) if isinstance(given, Sequence) else number(given)
        return name


def with_picks(nodes: Sequence[Node], picks: Mapping[str, int]) -> list[Node]:
    """For gradients. Each such maximum or minimum, with its axis, takes the first of its ties."""
    result = []
    for node in nodes:
        if node.output in picks:
            x, axis = node.inputs[0], {"axis": picks[node.output]}
            first, value = f"{node.output}/first", f"{node.output}/value"
            result += [
                Node(node.name, node.op.replace("Reduce", "Arg"), [x], first, axis),
                Node(node.name, "GatherElements", [x, first], value, axis),
                node._replace(inputs=[value, *node.inputs[1:]]),
            ]
        else:
            result.append(node)
    return result


def number(value: Any) -> float:
    require(isinstance(value, int | float), "it has a tensor where only a number is supported")
    return float(value)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unsupported(otherwise)


def per_axis(value: int | Sequence[int], count: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * count if len(values) == 1 else values


OPERATORS: dict[Any, Operator] = {}


def means(
    *targets: Any, may_alias: bool = False, keeps_range: bool = False
) -> Callable[[Translate], Translate]:
    """Registers a translation, which takes a fragment and then the call's own arguments.

    A text stands for the method, the functions and the operators of that name, also in place.
    """

    def register(translate: Translate) -> Translate:
        entry = Operator(translate, may_alias, keeps_range or may_alias)
        for target in targets:
            OPERATORS.update(dict.fromkeys(_spellings(target, not may_alias), entry))
        return translate

    return register


def _spellings(target: Any, in_place: bool) -> list[Any]:
    if not isinstance(target, str):
        return [target]
    names = [target, target + "_"] if in_place else [target]
    spaces = torch, torch.nn.functional, torch.special
    functions = [getattr(space, name, None) for space in spaces for name in names]
    return [*names, *filter(inspect.isroutine, functions)]


def operator_of(node: fx.Node) -> Operator | None:
    """A function of a library that may be missing is known by its full name."""
    if node.op == "call_module":
        return None
    full_name = f"{getattr(node.target, '__module__', '')}.{name_of(node)}"
    return OPERATORS.get(node.target) or OPERATORS.get(full_name)


def translated(node: fx.Node, fact: Fact) -> Fragment:
    """Raises `Unsupported`."""
    operator = operator_of(node)
    if operator is None:
        raise Unsupported(f"voxfuse has no {name_of(node)}")

    def value_of(argument: fx.Node) -> Value:
        known = fact_of(argument)
        if known is None:
            raise Unsupported("an argument is no plain tensor, or its size depends on the data")
        return Value(argument.name, known.shape)

    fragment = Fragment(node.name, fact.shape, fact.device, operator)
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), value_of)
    try:
        inspect.signature(operator.translate).bind(fragment, *args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this form is not supported: {error}") from None
    fragment.result = operator.translate(fragment, *args, **kwargs).name
    return fragment
