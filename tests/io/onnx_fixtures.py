"""What the scripts that make fixtures/onnx share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnx
import onnxruntime

FOLDER = Path(__file__).parent / "fixtures" / "onnx"

Array = Any  # of NumPy, which the linters do without
Arrays = Mapping[str, Array]


def draw(generator: Any, *shape: int) -> Array:
    """Multiples of 1/32 in (-4, 4), which compress well."""
    return (generator.integers(-127, 128, shape) / 32).astype(np.float32)


def run(model: Path | bytes, inputs: Arrays) -> Arrays:
    """In ONNX Runtime, node by node as the file has them."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def strip(model: onnx.ModelProto) -> None:
    """Of stack traces and the like, which are most of a small file."""
    graph = model.graph
    del graph.value_info[:]
    for item in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        item.ClearField("doc_string")
        del item.metadata_props[:]
    short: dict[str, str] = {port.name: port.name for port in [*graph.input, *graph.output]}
    short[""] = ""
    for tensor in graph.initializer:
        tensor.name = short.setdefault(tensor.name, f"t{len(short)}")
    for node in graph.node:
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [short.setdefault(name, f"t{len(short)}") for name in names]


def write_case(name: str, tensors: Arrays) -> None:
    """The inputs and outputs of every model NAME.*onnx, under their names."""
    with h5py.File(FOLDER / f"{name}.h5", "w", libver=("v108", "v108")) as file:
        for key, value in tensors.items():
            stored = value.astype(np.float32) if value.dtype == np.float64 else value
            packed = {"compression": "gzip"} if value.size > 1000 else {}
            file.create_dataset(key, data=stored, track_times=False, **packed)
