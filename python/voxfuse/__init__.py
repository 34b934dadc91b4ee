"""Fused 3D convolutions and whole networks, on NumPy, PyTorch, CuPy and JAX arrays.

y = voxfuse.conv3d(x, weight, bias, tail=voxfuse.Tail().instance_norm().relu())
logits = voxfuse.load("unet.onnx")(scan)
fast = torch.compile(model, backend="voxfuse")
"""

from collections.abc import Callable
from typing import Any

from ._arrays import default_device
from ._cache import cache_info, clear_cache, set_cache_limit
from ._convolutions import conv3d, conv_transpose3d
from ._core import version as __version__
from ._errors import Error, OutOfMemory
from ._explanation import Explanation, Operation
from ._model import Model, load
from ._tail import Tail
from ._windows import SlidingWindows

__all__ = [
    "Error",
    "Explanation",
    "Model",
    "Operation",
    "OutOfMemory",
    "SlidingWindows",
    "Tail",
    "__version__",
    "cache_info",
    "clear_cache",
    "conv3d",
    "conv_transpose3d",
    "default_device",
    "explain",
    "load",
    "set_cache_limit",
]


def explain(model: Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """Says what `torch.compile(model, backend="voxfuse")` leaves to PyTorch, and why.

    It calls the model with these arguments.
    """
    from ._torch import backend

    return backend.explain(model, args, kwargs)
