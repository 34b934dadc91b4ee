#!/usr/bin/env python3
"""Writes reference/nearest_positions.inc: the voxels that a nearest Resize takes.

Needs onnx, ONNX Runtime and PyTorch. The positions are ONNX Runtime's. In the two modes that
PyTorch has, a sample is kept only if it takes the same.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper

COORDINATES = (
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "tf_half_pixel_for_nn",
)
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
IN_PYTORCH = {
    ("asymmetric", "floor"): "nearest",
    ("half_pixel", "round_prefer_ceil"): "nearest-exact",
}
# An extent with a scale, which is a float, or with a size. Most put positions on or near a tie.
SAMPLES = (
    *((30, scale) for scale in (1 / 3, 0.2, 1.6, 0.1, 0.4, 0.6, 2 / 3, 0.8, 1.2, 4 / 3)),
    *((7, 1.1), (7, 1 / 7), (9, 0.6), (10, 0.7), (20, 1.1), (11, 2.2), (10, 3.3)),
    *((7, 2), (7, 38), (14, 1), (14, 19), (18, 21), (20, 6), (26, 22), (6, 37)),
)


def in_onnx_runtime(extent: int, by: float, coordinates: str, rounding: str) -> list[int]:
    by_sizes = isinstance(by, int)
    node = helper.make_node(
        "Resize",
        ["x", "", "", "by"] if by_sizes else ["x", "", "by"],
        ["y"],
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding,
    )
    graph = helper.make_graph(
        [node],
        "resize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [extent])],
        [helper.make_empty_tensor_value_info("y")],
        [helper.make_tensor("by", TensorProto.INT64 if by_sizes else TensorProto.FLOAT, [1], [by])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return [int(x) for x in session.run(None, {"x": np.arange(extent, dtype=np.float32)})[0]]


def in_pytorch(extent: int, by: float, mode: str) -> list[int]:
    ramp = torch.arange(float(extent)).reshape(1, 1, 1, 1, extent)
    how = {"size": (1, 1, by)} if isinstance(by, int) else {"scale_factor": (1.0, 1.0, by)}
    return [int(x) for x in torch.nn.functional.interpolate(ramp, mode=mode, **how).flatten()]


def lines() -> Iterator[str]:
    yield "// From tests/core/make_nearest_positions.py."
    for coordinates, rounding, (extent, by) in itertools.product(COORDINATES, ROUNDINGS, SAMPLES):
        positions = in_onnx_runtime(extent, by, coordinates, rounding)
        mode = IN_PYTORCH.get((coordinates, rounding))
        if mode and in_pytorch(extent, by, mode) != positions:
            continue
        scale = "0" if isinstance(by, int) else f"{np.float32(by)!s}F"
        text = "".join(chr(ord("0") + position) for position in positions).replace("?", r"\?")
        yield f'{{"{coordinates}", "{rounding}", {extent}, {scale}, "{text}"}},'


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    file = Path(__file__).parent / "reference" / "nearest_positions.inc"
    file.write_text("\n".join(lines()) + "\n")
