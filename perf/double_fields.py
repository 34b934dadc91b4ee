#!/usr/bin/env python3
"""Times networks through the C interface, on `float` arrays and on `double` ones in float32.

It also prints what a second block size adds to the weights. PyTorch holds the arrays.
"""

import argparse
import ctypes
import re
import tempfile
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import partial
from pathlib import Path

import networks
import torch
from tables import figure, table
from torch import Tensor
from torch_timing import median_milliseconds

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Array(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
        ("axes", c_char_p),
        ("on_device", c_int),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("math", c_char_p),
        ("arithmetic", c_char_p),
        ("stream", c_void_p),
        ("on_ranks", c_int),
        ("of_ranks", c_int64 * 7),
        ("shares_weights_with", c_void_p),
    )


class Interface:
    def __init__(self, library: Path, file: Path) -> None:
        self.c, self.model = ctypes.CDLL(str(library)), c_void_p()
        self.c.voxfuse_error_message.restype = c_char_p
        self.call("model_load", bytes(file), byref(self.model))

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.c, f"voxfuse_{function}")(*arguments) != 0:
            raise RuntimeError(self.c.voxfuse_error_message().decode())

    def network(self, x: Tensor, sibling: c_void_p | None = None) -> c_void_p:
        made, options = c_void_p(), Options(arithmetic=b"float32", shares_weights_with=sibling)
        self.call("network_create", self.model, byref(array_of(x)), 1, byref(options), byref(made))
        return made

    def milliseconds(self, x: Tensor) -> float:
        network, rank, shape = self.network(x), c_int(), (c_int64 * 8)()
        self.call("network_output_shape", network, None, byref(rank), shape)
        y = x.new_empty(shape[: rank.value])
        arrays = byref(array_of(x)), 1, byref(array_of(y)), 1
        time = median_milliseconds(partial(self.call, "network_run", network, *arrays), DEVICE)
        self.c.voxfuse_network_free(network)
        return float(time)

    def constants(self, network: c_void_p) -> str:
        text = c_char_p()
        self.call("network_describe", network, byref(text))
        return str(re.findall(r"^constants: (.*)", (text.value or b"").decode(), re.MULTILINE)[-1])


def array_of(x: Tensor) -> Array:
    shape = (c_int64 * 8)(*x.shape)
    return Array(None, x.data_ptr(), x.dtype == torch.float64, x.dim(), shape, on_device=x.is_cuda)


def row_for(name: str, library: Path) -> dict[str, str]:
    network = networks.NETWORKS[name]
    (x,) = network.inputs(network.cut if DEVICE == "cpu" else network.full).values()
    x = x.to(DEVICE)
    with tempfile.TemporaryDirectory() as folder:
        interface = Interface(library, networks.export(name, (1, 1, 1), Path(folder)))
    floats, doubles = interface.milliseconds(x), interface.milliseconds(x.double())
    first = interface.network(x)
    second = interface.network(x[:, :, : x.shape[2] // 2].contiguous(), first)
    return {
        "Network": f"`{name}`",
        "`float`, ms": figure(floats),
        "`double`, ms": figure(doubles),
        "Ratio": f"{doubles / floats:.2f}",
        "Constants": interface.constants(first),
        "Added by a block of half the depth": interface.constants(second),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libvoxfuse_c.so")
    parser.add_argument("--only", nargs="+", default=["closure", "dynunet"])
    arguments = parser.parse_args()
    print(table([row_for(name, arguments.library.resolve()) for name in arguments.only]))


if __name__ == "__main__":
    main()
