"""The little of oneDNN 3's C interface that the comparison needs."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

from torch import Tensor

Handle = ctypes.c_void_p

# From dnnl_types.h; they are fixed within a major version.
CPU, IN_ORDER, FLOAT32, ANY_LAYOUT, INFERENCE = 1, 1, 3, 1, 0x60
CONVOLUTION, DECONVOLUTION = 0x1, 0xA
RELU, CLIP, MULTIPLY, MAX_POOL, MAX_REDUCTION = 0x20, 0x2E, 0x1FFF1, 0x1FF, 0x2FFF2
SCALE_AND_SHIFT = 0x6
SOURCE, SECOND_SOURCE, TARGET, WEIGHTS, BIAS, SCALE, SHIFT, POST_OP = (
    1,
    2,
    17,
    33,
    41,
    51,
    52,
    1 << 15,
)
QUERY_ARGUMENT = 0xFF
MAX_RANK = 12


class Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", Handle))


def dims(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * MAX_RANK)(*values)


class Library:
    """Owns all that it creates, until `release`."""

    def __init__(self, path: str) -> None:
        try:
            self.dll = ctypes.CDLL(path)
        except OSError as error:
            sys.exit(f"cannot load oneDNN: {error}")
        self.dll.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        self.dll.dnnl_primitive_desc_query_md.restype = Handle
        major, minor, patch = self.dll.dnnl_version().contents
        self.version = f"{major}.{minor}.{patch}"
        if major != 3 or minor < 3:
            sys.exit(f"{path} is oneDNN {self.version}; group norms need 3.3 or a later 3.x")
        self.owned: list[tuple[str, Handle]] = []
        self.engine = self.create("engine", "create", CPU, ctypes.c_size_t(0))
        self.stream = self.create("stream", "create", self.engine, IN_ORDER)
        self.owned.clear()

    def call(self, name: str, *arguments: Any) -> None:
        converted = [ctypes.c_float(a) if isinstance(a, float) else a for a in arguments]
        if status := getattr(self.dll, "dnnl_" + name)(*converted):
            raise RuntimeError(f"dnnl_{name} gave status {status}")

    def create(self, kind: str, how: str, *arguments: Any, prefix: str = "") -> Handle:
        handle = Handle()
        self.call(f"{prefix}{kind}_{how}", ctypes.byref(handle), *arguments)
        self.owned.append((kind, handle))
        return handle

    def release(self) -> None:
        while self.owned:
            kind, handle = self.owned.pop()
            self.call(kind + "_destroy", handle)

    def any_layout(self, shape: Sequence[int]) -> Handle:
        return self.create(
            "memory_desc", "create_with_tag", len(shape), dims(shape), FLOAT32, ANY_LAYOUT
        )

    def layout_of(self, tensor: Tensor) -> Handle:
        shape, strides = dims(tensor.shape), dims(tensor.stride())
        return self.create(
            "memory_desc", "create_with_strides", tensor.dim(), shape, FLOAT32, strides
        )

    def memory(self, layout: Handle, address: int = -1) -> Handle:
        """Without an address, oneDNN allocates."""
        return self.create("memory", "create", layout, self.engine, Handle(address))

    def describe(self, operation: str, *arguments: Any) -> Handle:
        return self.create("primitive_desc", "create", *arguments, prefix=operation + "_")

    def wanted_layout(self, description: Handle, role: int) -> Handle:
        return Handle(self.dll.dnnl_primitive_desc_query_md(description, QUERY_ARGUMENT, role))

    def execute(self, primitive: Handle, memories: dict[int, Handle]) -> None:
        arguments = (Argument * len(memories))(*(Argument(*item) for item in memories.items()))
        self.call("primitive_execute", primitive, self.stream, len(memories), arguments)
        self.call("stream_wait", self.stream)

    def copy(self, tensor: Tensor, layout: Handle, memory: Handle, *, to_tensor: bool) -> None:
        plain = self.layout_of(tensor)
        ends = [(plain, self.memory(plain, tensor.data_ptr())), (layout, memory)]
        (from_layout, source), (to_layout, target) = ends[::-1] if to_tensor else ends
        reorder = self.describe("reorder", from_layout, self.engine, to_layout, self.engine, None)
        self.execute(self.create("primitive", "create", reorder), {SOURCE: source, TARGET: target})
