"""A case as oneDNN primitives, in the layouts that they prefer and with pointwise steps fused."""

import ctypes
from typing import Any

import onednn_library as dnnl
import torch
from case_lists import Case, Step, walk, window_of
from onednn_library import Handle, Library, dims
from torch import Tensor
from torch_cases import Tensors

POINTWISE = {"relu", "leaky_relu", "clamp", "multiply"}


class UnsupportedError(Exception):
    """The case has a step that is not translated."""


class Chain:
    """All reorders happen while it is made, or in `result`."""

    def __init__(self, library: Library, case: Case, tensors: Tensors) -> None:
        if case.get("head") or case.get("padding_mode", "zeros") != "zeros":
            raise UnsupportedError("a head or a padding mode")
        self.library, self.case, self.tensors = library, case, tensors
        self.primitives: list[tuple[Handle, dict[int, Handle]]] = []
        self.layout = library.any_layout(case["input"])
        self.value = Handle()
        stages: list[tuple[Step, list[int], list[Step]]] = []
        for step, extents in walk(case, case["input"]):
            if step["op"] in POINTWISE:
                stages[-1][2].append(step)
            else:
                stages.append((step, [extents.get(axis, 1) for axis in "ncdhw"], []))
        for step, shape, fused in stages:
            self.add(step, shape, fused)
        self.shape = stages[-1][1]

    def run(self) -> None:
        for primitive, memories in self.primitives:
            self.library.execute(primitive, memories)

    def result(self) -> Tensor:
        tensor = torch.empty(self.shape)
        self.library.copy(tensor, self.layout, self.value, to_tensor=True)
        return tensor

    def add(self, step: Step, shape: list[int], fused: list[Step]) -> None:
        library = self.library
        operands: dict[int, Tensor] = {}
        operation, arguments = self.translate(step, library.any_layout(shape), operands)
        attributes = self.attributes(fused, operands)
        description = library.describe(operation, library.engine, *arguments, attributes)
        memories = {dnnl.SOURCE: self.value}
        for role, tensor in operands.items():
            layout = library.wanted_layout(description, role)
            memories[role] = library.memory(layout)
            library.copy(tensor, layout, memories[role], to_tensor=False)
        self.layout = library.wanted_layout(description, dnnl.TARGET)
        if not step["op"].endswith("_norm"):  # a norm is faster in place
            self.value = library.memory(self.layout)
        memories[dnnl.TARGET] = self.value
        self.primitives.append((library.create("primitive", "create", description), memories))

    def translate(
        self, step: Step, target: Handle, operands: dict[int, Tensor]
    ) -> tuple[str, list[Any]]:
        """The primitive's name and arguments. Adds the tensors that it reads to `operands`."""
        op = step["op"]
        if step is self.case:
            return self.convolution(target, operands)
        if op in ("instance_norm", "group_norm") and ("weight" in step) == ("bias" in step):
            if "weight" in step:
                operands[dnnl.SCALE] = self.tensors[step["weight"]]
                operands[dnnl.SHIFT] = self.tensors[step["bias"]]
            groups = ctypes.c_int64(step.get("num_groups") or self.case["out_channels"])
            flags = dnnl.SCALE_AND_SHIFT if "weight" in step else 0
            eps = float(step.get("eps", 1e-5))
            layouts = [self.layout, self.layout]
            return "group_normalization_forward", [dnnl.INFERENCE, *layouts, groups, eps, flags]
        if op == "max_pool3d":
            size, stride, padding = (dims(values) for values in window_of(step))
            window = [stride, size, dims([0, 0, 0]), padding, padding]
            return "pooling_forward", [dnnl.INFERENCE, dnnl.MAX_POOL, self.layout, target, *window]
        if op == "max":
            return "reduction", [dnnl.MAX_REDUCTION, self.layout, target, 0.0, 0.0]
        raise UnsupportedError(op)

    def convolution(self, target: Handle, operands: dict[int, Tensor]) -> tuple[str, list[Any]]:
        case, library = self.case, self.library
        transposed = case["op"] == "conv_transpose3d"
        weight = self.tensors["weight"].unflatten(0, (case["groups"], -1))
        weight = (weight.transpose(1, 2) if transposed else weight).contiguous()
        operands[dnnl.SOURCE] = self.tensors["input"]
        operands[dnnl.WEIGHTS] = weight if case["groups"] > 1 else weight[0]
        if case["bias"]:
            operands[dnnl.BIAS] = self.tensors["bias"]
        end = case.get("padding_end") or case["padding"]
        return "deconvolution_forward" if transposed else "convolution_forward", [
            dnnl.INFERENCE,
            dnnl.DECONVOLUTION if transposed else dnnl.CONVOLUTION,
            self.layout,
            library.any_layout(operands[dnnl.WEIGHTS].shape),
            library.any_layout([case["out_channels"]]) if case["bias"] else None,
            target,
            dims(case["stride"]),
            dims([dilation - 1 for dilation in case["dilation"]]),
            dims(case["padding"]),
            dims([pad - extra for pad, extra in zip(end, case["output_padding"], strict=True)]),
        ]

    def attributes(self, fused: list[Step], operands: dict[int, Tensor]) -> Handle:
        library = self.library
        post_ops = library.create("post_ops", "create")
        for number, step in enumerate(fused, start=1):
            if step["op"] == "multiply":
                by = self.tensors.get(step["by"])
                if by is None:
                    raise UnsupportedError("a product with a number or a saved value")
                by = by.reshape([1] * (5 - by.dim()) + list(by.shape))
                operands[number * dnnl.POST_OP | dnnl.SECOND_SOURCE] = by
                library.call(
                    "post_ops_append_binary", post_ops, dnnl.MULTIPLY, library.layout_of(by)
                )
            elif step["op"] == "clamp":
                low, high = float(step.get("min", "-inf")), float(step.get("max", "inf"))
                library.call("post_ops_append_eltwise", post_ops, dnnl.CLIP, low, high)
            else:
                slope = step.get("negative_slope", 0.01) if step["op"] == "leaky_relu" else 0
                library.call("post_ops_append_eltwise", post_ops, dnnl.RELU, float(slope), 0.0)
        attributes = library.create("primitive_attr", "create")
        library.call("primitive_attr_set_post_ops", attributes, post_ops)
        return attributes
