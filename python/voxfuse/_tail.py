"""The steps that follow a convolution."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._errors import Error

Axes = str | Sequence[str]
Sizes = int | Sequence[int]
Triple = tuple[int, int, int]
Steps = tuple[tuple[str, tuple[Any, ...]], ...]


class Slot(NamedTuple):
    """Stands for one of a tail's arrays, so that its steps can be a key."""

    position: int
    is_operand: bool  # of arithmetic, which can read it where it lies

    def is_read_in_place(self, array: Any) -> bool:
        """Vectors are constants, which fold into their neighbours."""
        return self.is_operand and sum(extent != 1 for extent in getattr(array, "shape", ())) > 1


_LARGEST = 2**63


def whole(argument: str, value: int) -> int:
    if not (isinstance(value, numbers.Integral) and -_LARGEST <= value < _LARGEST):
        raise Error(argument, f"is {value!r}; it must be a whole number of 64 bits")
    return int(value)


def triple(argument: str, value: Any) -> Triple:
    values = [whole(argument, it) for it in (value if hasattr(value, "__iter__") else [value])]
    if len(values) not in (1, 3):
        raise Error(argument, f"is {value!r}; it must be one whole number, or three")
    return values[0], values[len(values) // 2], values[-1]


def resolved(argument: Any, array_in: Callable[[Slot], Any]) -> Any:
    """A step's arguments with arrays for their slots."""
    if isinstance(argument, Slot):
        return array_in(argument)
    if isinstance(argument, tuple):
        return tuple(resolved(part, array_in) for part in argument)
    return argument


class Tail:
    """Each method returns a longer tail, and leaves this one as it is.

    Axes are letters of "ncdhw", as in "c" or "dhw". An operand is a number, an array that
    broadcasts as in NumPy, or the name of a saved value; "conv" is the convolution's result.
    """

    __slots__ = ("_arrays", "_slots", "_steps")

    def __init__(self) -> None:
        self._steps: Steps = ()
        self._slots: tuple[Slot, ...] = ()
        self._arrays: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return "Tail(" + ", ".join(name for name, _ in self._steps) + ")"

    def add(self, by: Any) -> "Tail":
        return self._arithmetic("add", by)

    def subtract(self, by: Any) -> "Tail":
        return self._arithmetic("subtract", by)

    def multiply(self, by: Any) -> "Tail":
        return self._arithmetic("multiply", by)

    def divide(self, by: Any) -> "Tail":
        return self._arithmetic("divide", by)

    def prelu(self, negative_slope: Any) -> "Tail":
        return self._arithmetic("prelu", negative_slope)

    def activation(self, name: str) -> "Tail":
        """Also "abs", "erf", "exp", "log", "reciprocal", "softplus", "softsign" and "sqrt"."""
        return self._then("activation", name)

    def relu(self) -> "Tail":
        return self.activation("relu")

    def gelu(self) -> "Tail":
        return self.activation("gelu")

    def silu(self) -> "Tail":
        return self.activation("silu")

    def mish(self) -> "Tail":
        return self.activation("mish")

    def hardswish(self) -> "Tail":
        return self.activation("hardswish")

    def sigmoid(self) -> "Tail":
        return self.activation("sigmoid")

    def tanh(self) -> "Tail":
        return self.activation("tanh")

    def leaky_relu(self, negative_slope: float = 0.01) -> "Tail":
        return self._then("leaky_relu", float(negative_slope))

    def elu(self, alpha: float = 1) -> "Tail":
        return self._then("elu", float(alpha))

    def clamp(self, min: float | None = None, max: float | None = None) -> "Tail":
        return self._then("clamp", tuple(None if at is None else float(at) for at in (min, max)))

    def max_pool3d(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        *,
        ceil_mode: bool = False,
    ) -> "Tail":
        return self._pool("max_pool3d", kernel_size, stride, padding, ceil_mode, True)

    def avg_pool3d(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> "Tail":
        return self._pool("avg_pool3d", kernel_size, stride, padding, ceil_mode, count_include_pad)

    def sum(self, axes: Axes, keepdim: bool = False) -> "Tail":
        return self._then("sum", _letters(axes), bool(keepdim))

    def mean(self, axes: Axes, keepdim: bool = False) -> "Tail":
        return self._then("mean", _letters(axes), bool(keepdim))

    def max(self, axes: Axes, keepdim: bool = False) -> "Tail":
        return self._then("max", _letters(axes), bool(keepdim))

    def min(self, axes: Axes, keepdim: bool = False) -> "Tail":
        return self._then("min", _letters(axes), bool(keepdim))

    def logsumexp(self, axes: Axes, keepdim: bool = False) -> "Tail":
        return self._then("logsumexp", _letters(axes), bool(keepdim))

    def softmax(self, axes: Axes) -> "Tail":
        return self._then("softmax", _letters(axes))

    def subtract_mean(self, axes: Axes) -> "Tail":
        return self._then("subtract_mean", _letters(axes))

    def instance_norm(self, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> "Tail":
        return self._norm("instance_norm", (), weight, bias, eps)

    def group_norm(
        self, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> "Tail":
        return self._norm("group_norm", (whole("num_groups", num_groups),), weight, bias, eps)

    def layer_norm(
        self, axes: Axes, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> "Tail":
        return self._norm("layer_norm", (_letters(axes),), weight, bias, eps)

    def batch_norm(
        self,
        running_mean: Any = None,
        running_var: Any = None,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
    ) -> "Tail":
        """With stored statistics, or else with those of the batch."""
        if running_mean is None and running_var is None:
            return self._norm("batch_norm", (), weight, bias, eps)
        if running_mean is None or running_var is None:
            raise Error("tail", "batch_norm takes both running_mean and running_var, or neither")
        tail = self._copy()
        stored = tail._hold(running_mean), tail._hold(running_var)
        return tail._norm("stored_batch_norm", stored, weight, bias, eps)

    def save(self, name: str) -> "Tail":
        """Names the value so far, for a later operand."""
        return self._then("save", name)

    def _copy(self) -> "Tail":
        tail = Tail()
        tail._steps, tail._slots, tail._arrays = self._steps, self._slots, self._arrays
        return tail

    def _hold(self, array: Any, is_operand: bool = False) -> Slot | None:
        if array is None:
            return None
        self._slots += (Slot(len(self._slots), is_operand),)
        self._arrays += (array,)
        return self._slots[-1]

    def _then(self, name: str, *arguments: Any) -> "Tail":
        tail = self._copy()
        tail._steps += ((name, arguments),)
        return tail

    def _arithmetic(self, name: str, by: Any) -> "Tail":
        if by is None:
            raise Error("tail", f"{name} takes a number, an array or a saved name, not None")
        if isinstance(by, str | numbers.Real):
            return self._then(name, by if isinstance(by, str) else float(by))
        tail = self._copy()
        return tail._then(name, tail._hold(by, is_operand=True))

    def _pool(
        self, name: str, kernel: Sizes, stride: Sizes | None, padding: Sizes, *flags: bool
    ) -> "Tail":
        size = triple("kernel_size", kernel)
        step = size if stride is None else triple("stride", stride)
        return self._then(name, size, step, triple("padding", padding), *map(bool, flags))

    def _norm(
        self, name: str, first: tuple[Any, ...], weight: Any, bias: Any, eps: float
    ) -> "Tail":
        tail = self._copy()
        options = tail._hold(weight), tail._hold(bias), float(eps)
        return tail._then(name, *first, options)


def _letters(axes: Axes) -> str:
    try:
        return "".join(axes)
    except TypeError:
        raise Error("axis", f'is {axes!r}; axes are letters of "ncdhw"') from None
