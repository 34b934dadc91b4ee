"""PyTorch's tensors, streams, autocast and autograd."""

import functools
import re
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from .. import _core
from .._arrays import FLOATS, Function, Library
from .._cache import MOST_ENTRIES
from .._convolutions import Convolution
from .._turns import turn
from . import gradients
from .layer import LayerCall

NAMES = {getattr(torch, name): name for name in FLOATS}
BACKEND_SELECT = torch._C.DispatchKey.BackendSelect


@functools.lru_cache(MOST_ENTRIES)
def _pattern(shape: tuple[int, ...], dtype: str, device: torch.device) -> Tensor:
    """It holds one value. `empty_like` takes a third of the time of `empty`, which parses more."""
    with torch.inference_mode(False):
        return torch.empty((), dtype=getattr(torch, dtype), device=device).expand(shape)


@functools.cache
def notice_writes_to_lists() -> torch.library.Library:
    """The kernels that write to lists of tensors, as for optimisers, would leave the marks."""
    library = torch.library.Library("aten", "IMPL")

    def unmark(op: Any, keys: Any, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        for x in tensors:
            if type(x) in (Tensor, torch.nn.Parameter) and torch._C._is_cow_tensor(x):
                x.data_ptr()
        return op.redispatch(keys.remove(BACKEND_SELECT), tensors, *args, **kwargs)

    for name in torch._C._dispatch_get_all_op_names():
        if found := re.fullmatch(r"aten::(_(?:foreach|fused)_\w+_)(?:\.(\w+))?", name):
            op = getattr(getattr(torch.ops.aten, found[1]), found[2] or "default")
            library.impl(op, functools.partial(unmark, op), "BackendSelect", with_keyset=True)
    return library


class Watch:
    """Tells that a tensor is unchanged without reading it, which on a GPU would take a wait.

    A tensor's version misses writes through `.data`. So its storage is marked as copy-on-write,
    with no second owner. Any access that could write removes the mark, and copies nothing.
    """

    def __init__(self) -> None:
        self.markings = 0
        self._views: weakref.WeakKeyDictionary[Any, dict[Any, _core.Array]] = (
            weakref.WeakKeyDictionary()
        )

    def array(self, x: Tensor, holds_indices: bool = False) -> _core.Array:
        storage = x.untyped_storage()
        views = self._views.get(storage) if torch._C._is_cow_tensor(x) else None
        key = x.storage_offset(), x.shape, x.stride(), x.dtype
        if views is not None and (known := views.get(key)) is not None:
            return known
        self._views.pop(storage, None)
        self.markings += 1
        address = None if views is None else torch._C._data_address(x)
        array = _core.Array(to_dlpack(x), holds_indices)  # which removes the mark
        try:
            torch._lazy_clone(x.detach())
        except RuntimeError:  # memory of another library
            return array
        # The other views stay good, unless a second owner has made the memory move.
        kept = views if views is not None and address == torch._C._data_address(x) else {}
        self._views[storage] = kept
        with turn.get():  # as a second registration is an error
            notice_writes_to_lists()
        kept[key] = array.vouched()
        return kept[key]


class Weights:
    """Hundreds of tensors of fixed shapes and strides, which mostly stay as they were."""

    def __init__(self) -> None:
        self._last: tuple[object, list[_core.Array], bytes] = None, [], b""

    def arrays(self, tensors: Sequence[Tensor]) -> tuple[list[_core.Array], bytes]:
        """With their layouts."""
        sign, arrays, layouts = self._last
        if sign is None or sign != self._sign_of(tensors):
            arrays = [TORCH.constant(x) for x in tensors]
            layouts = _core.layouts(arrays)
            if all(x.is_cuda and not x.is_neg() for x in tensors) and (
                sign := self._sign_of(tensors)
            ):
                self._last = sign, arrays, layouts
        return arrays, layouts

    @staticmethod
    def _sign_of(tensors: Sequence[Tensor]) -> object:
        if not all(map(torch._C._is_cow_tensor, tensors)):
            return None
        places = map(torch._C._data_address, tensors), map(Tensor.storage_offset, tensors)
        return TORCH.watch.markings, *map(list, places)


class Torch(Library):
    def __init__(self) -> None:
        self.watch = Watch()

    def borrow(self, x: Tensor, holds_indices: bool = False) -> _core.Array:
        return _core.Array(to_dlpack(x.resolve_neg() if x.is_neg() else x), holds_indices)

    def constant(self, x: Tensor) -> _core.Array:
        # On the CPU the values are compared, which also sees writes through NumPy.
        return self.watch.array(x) if x.is_cuda and not x.is_neg() else self.borrow(x)

    def mark_of(self, x: Tensor) -> object:
        """It is the same object for as long as a GPU's tensor is known to be unchanged."""
        if x.dtype in (torch.int32, torch.int64):
            return self.watch.array(x, holds_indices=True)
        return self.constant(x) if x.dtype in NAMES else object()

    def dtype(self, x: Tensor) -> str:
        return NAMES.get(x.dtype) or str(x.dtype).removeprefix("torch.")

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(torch, dtype))

    def empty(self, like: Tensor, shape: Sequence[int], dtype: str, channels_last: bool) -> Tensor:
        if channels_last:
            layout, own = torch.channels_last_3d, getattr(torch, dtype)
            return torch.empty(size=shape, dtype=own, device=like.device, memory_format=layout)
        return torch.empty_like(_pattern(tuple(shape), dtype, like.device))

    def stream(self, x: Tensor) -> tuple[int, object]:
        return torch._C._cuda_getCurrentRawStream(x.get_device()), None

    is_tracing = staticmethod(torch.compiler.is_dynamo_compiling)
    untraced = staticmethod(torch.compiler.disable)

    def call(self, function: Function, arrays: Sequence[Any]) -> Any:
        x = arrays[0]
        if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
            lower = x.is_floating_point() and x.dtype != torch.float64
            x = x.to(torch.get_autocast_dtype(x.device.type)) if lower else x
            arrays = x, *arrays[1:]
        if not gradients.are_needed(arrays):
            return function.run(self, arrays)
        assert isinstance(function, Convolution)
        tensors = [None if it is None else torch.as_tensor(it, device=x.device) for it in arrays]
        return gradients.Differentiated.apply(LayerCall(self, function), *tensors)[0]


TORCH = Torch()
