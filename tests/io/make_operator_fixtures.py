#!/usr/bin/env python3
"""Writes models that hold each ONNX operator in its variants, into fixtures/onnx.

Needs onnx, ONNX Runtime and h5py. The expected values are ONNX Runtime's. An output is named after
the operator that gives it.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper, parser
from onnx_fixtures import FOLDER, Array, draw, run, write_case

SHAPES = {"x": (2, 4, 3, 4, 5), "plane": (1, 4, 4, 6), "line": (2, 2, 7), "y": (1, 2, 2, 3, 4)}


class Model:
    """An argument is a value's name, an array, a float, or integers."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.generator = np.random.default_rng(opset)
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.functions: list[Any] = []
        self.outputs: list[str] = []

    def draw(self, *shape: int) -> Array:
        return draw(self.generator, *shape) / 4

    def name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.array(value)
        if not isinstance(value, np.ndarray) and array.dtype == np.float64:
            array = array.astype(np.float32)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def many(self, count: int, op: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [f"{op}{len(self.nodes)}" + f"_{i}" * (count > 1) for i in range(count)]
        self.nodes.append(
            helper.make_node(op, list(map(self.name_of, inputs)), names, **attributes)
        )
        return names

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, op, *inputs, **attributes)[0]

    def test(self, op: str, *inputs: Any, **attributes: Any) -> None:
        self.outputs.append(self.node(op, *inputs, **attributes))

    def with_axes(self, since: int, op: str, x: Any, axes: list[int], **attributes: Any) -> str:
        """The axes are an attribute before that opset, and an input from it on."""
        if self.opset < since:
            return self.node(op, x, axes=axes, **attributes)
        return self.node(op, x, axes, **attributes)

    def test_constant(self, constant: str) -> None:
        """Shows the folded values after those of a variable."""
        flat = self.node("Reshape", self.node("Cast", constant, to=TensorProto.FLOAT), [-1])
        one = self.node("Slice", self.node("Reshape", "line", [-1]), [0], [1])
        self.outputs.append(f"of_{constant}")
        self.nodes.append(helper.make_node("Concat", [one, flat], self.outputs[-1:], axis=0))

    def write(self, name: str) -> None:
        used = [key for key in SHAPES if any(key in node.input for node in self.nodes)]
        inputs = {key: draw(self.generator, *SHAPES[key]) for key in used}
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info(key, TensorProto.FLOAT, SHAPES[key]) for key in used],
            [helper.make_empty_tensor_value_info(output) for output in self.outputs],
            self.weights,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid("local", 1)] if self.functions else []
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=10, functions=self.functions
        )
        data = model.SerializeToString()
        (FOLDER / f"{name}.onnx").write_bytes(data)
        write_case(name, {**inputs, **run(data, inputs)})


def pointwise(m: Model) -> None:
    for op in "Abs Erf Exp HardSwish Mish Neg Relu Sigmoid Softplus Softsign Tanh".split():  # noqa: SIM905
        m.test(op, "line")
    positive = m.node("Add", m.node("Abs", "line"), 0.25)
    for op in ("Log", "Reciprocal", "Sqrt"):
        m.test(op, positive)
    for op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Swish"):
        m.test(op, "line")
        m.test(op, "line", alpha=0.75)
    for exponent in (2.0, 3.0, 0.5, -0.5, -2.0, 1.7):
        m.test("Pow", positive, exponent)
    m.test("Gelu", "line")
    m.test("Gelu", "line", approximate="tanh")
    m.test("Clip", "line", "", 1.0)
    m.test("Clip", "line", 2.0, 1.0)
    m.test("PRelu", "line", m.draw(2, 1))
    m.test("PRelu", "line", [[0.25], [0.25]])
    m.test("Dropout", "line", 0.5)
    column = m.node("ReduceMax", positive, [2])
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
        m.test(op, "line", column)
        m.test(op, column, positive)
        m.test(op, 1.5, positive)
        m.test(op, m.draw(2, 1, 1, 7), positive)
    m.test("Sum", "line", column, 2.0)
    m.test("Mean", "line", column, positive)


def logic(m: Model) -> None:
    def test_mask(op: str, *inputs: Any, **attributes: Any) -> None:
        m.test("Cast", m.node(op, *inputs, **attributes), to=TensorProto.FLOAT)

    tied = m.node("Clip", "line", -1.0, 1.0)
    logarithm = m.node("Log", m.node("Clip", "line", "", 1.0))  # NaN, negative or 0
    inverse = m.node("Reciprocal", m.node("Relu", "line"))  # often infinite
    column = m.node("ReduceMax", tied, [2])
    pairs = [(tied, 1.0), (-1.0, tied), (column, tied), ("y", m.draw(2, 1, 1, 1))]
    pairs += [(logarithm, 0.0), (0.0, logarithm), (logarithm, logarithm), (tied, np.nan)]
    pairs += [(inverse, inverse), (inverse, np.inf), (m.node("Mul", tied, 1e-30), 0.0)]
    for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        for pair in pairs:
            test_mask(op, *pair)
    positive, small = m.node("Greater", "line", 0.0), m.node("Less", m.node("Abs", "line"), 2.0)
    for op in ("And", "Or", "Xor"):
        test_mask(op, positive, small)
        test_mask(op, [[True], [False]], small)
    test_mask("Not", positive)
    test_mask("IsNaN", logarithm)
    labels = m.node("ArgMax", "x", axis=1)
    test_mask("Equal", labels, 2)
    for value in (logarithm, labels):
        test_mask("Cast", value, to=TensorProto.BOOL)
    m.test("Cast", small, to=TensorProto.UINT8)
    m.test("Sign", m.node("Add", tied, 1.0))
    m.test("Sign", "plane")
    m.test("Where", positive, logarithm, 0.0)
    m.test("Where", positive, inverse, column)
    m.test("Where", m.node("Not", positive), m.draw(3, 1, 1, 7), inverse)
    m.test("Where", small, 2.0, -3.0)
    m.test("Where", [[True], [False]], "line", column)
    m.test("Where", m.node("Equal", labels, 2), 7, labels)
    m.test("Exp", m.node("Where", positive, -np.inf, "line"))
    convolved = m.node("Conv", "x", m.draw(4, 4, 1, 1, 1))
    m.test("Where", m.node("Greater", convolved, 0.0), convolved, m.node("Mul", convolved, 0.1))
    m.test("Max", "line", -np.inf)
    m.test("Min", m.node("Reshape", "x", [2, 2, 2, 3, 2, 2, 5]), m.draw(2, 1))


def infinities(m: Model) -> None:
    line = m.node("Clip", "line", -1.0, 1.0)
    # Both divide by 0: the first also gives NaN, and the second both infinities.
    mixed = m.node("Div", m.node("Add", line, m.node("Abs", "line")), m.node("Sub", line, "line"))
    signed = m.node("Div", "line", m.node("Relu", m.node("Sub", m.node("Abs", "line"), 2.0)))
    known = np.array([np.inf, -np.inf, np.nan, 3e38], dtype=np.float32)
    for positive, negative in itertools.product((0, 1), repeat=2):
        signs = {"detect_positive": positive, "detect_negative": negative}
        for value in (mixed, signed):
            m.test("Cast", m.node("IsInf", value, **signs), to=TensorProto.FLOAT)
        m.test_constant(m.node("IsInf", known, **signs))
    m.test("Where", m.node("IsInf", signed), 0.0, signed)


def indexing(m: Model) -> None:
    def grid(*positions: list[int]) -> Array:
        return np.stack(np.meshgrid(*positions, indexing="ij"), axis=-1)

    voxels_first = m.node("Transpose", "x", perm=[2, 3, 4, 0, 1])
    resized = m.node("GatherND", voxels_first, grid([0, 0, 1, 2], [0, 1, 2, 3], [0, 2, 2, -1]))
    m.test("Transpose", resized, perm=[3, 4, 0, 1, 2])
    m.test("GatherND", voxels_first, grid([2, 0], [3, 0, 1]))
    m.test("GatherND", voxels_first, [[[0, 1], [0, 2]], [[1, 1], [2, 2]]])  # almost a grid
    m.test("GatherND", m.node("Transpose", "x", perm=[1, 0, 2, 3, 4]), [[2], [0], [3]])
    m.test("GatherND", "line", [[1, 0, 6], [0, 1, -3], [1, 1, 0]])
    m.test("GatherND", "line", [1, 0])
    m.test("GatherND", "line", [[[1], [1], [0]], [[0], [1], [0]]])
    m.test("Gather", m.node("Reshape", "x", [2, 2, 2, 3, 2, 2, 5]), [4, 0, 0, 3], axis=6)
    m.test("Gather", m.node("ArgMax", "x", axis=1), [3, 0, 1], axis=3)
    m.test("Gather", "line", [5, 5], axis=2)
    m.test_constant(m.node("Gather", m.draw(2, 4, 3), [3, 0, 0, 1, 3], axis=1))
    m.test_constant(m.node("GatherND", m.draw(3, 4, 2), grid([2, 0, 1], [1, 1])))
    m.test_constant(m.node("GatherND", m.draw(3, 4, 2), [[2, 1], [0, 3], [2, 2]]))


def assignments(m: Model) -> None:
    def box(*ranges: range) -> Array:
        return np.stack(np.meshgrid(*ranges, indexing="ij"), -1)

    inner = box(range(2), range(1, 3), range(2), range(1, 4), range(1, 4))
    m.test("ScatterND", "x", inner, m.draw(*inner.shape[:-1]))
    rows = m.node("Relu", m.node("Slice", "line", [1], [2], [1]))
    m.test("ScatterND", "line", box(range(2), range(-2, -1)), rows)
    m.test("ScatterND", m.draw(4, 2, 7), [[1], [2]], "line")
    m.test("ScatterND", "line", [[0], [1]], m.node("Neg", "line"))
    m.test_constant(m.node("ScatterND", m.draw(2, 3), [[1, 1], [1, 2]], m.draw(2)))


def scatters(m: Model) -> None:
    def along(axis: int, positions: list[int], shape: list[int]) -> Array:
        line = np.reshape(positions, [-1 if i == axis else 1 for i in range(len(shape))])
        return np.broadcast_to(line, shape).copy()

    wall = m.node("Slice", "y", [-1], [4], [4])
    m.test("ScatterElements", "y", along(4, [0], [1, 2, 2, 3, 1]), wall, axis=4)
    m.test("ScatterElements", "line", along(2, [-1, 0, 3], [1, 2, 3]), m.draw(1, 2, 3), axis=-1)
    m.test("ScatterElements", m.draw(2, 4, 7), along(1, [3, 1], [2, 2, 7]), "line", axis=1)
    row = m.node("Reshape", "plane", [96])
    m.test("ScatterND", row, np.arange(1, 96, 3).reshape(-1, 1), m.draw(32))
    rows_first = m.node("Transpose", "y", perm=[4, 0, 1, 2, 3])
    m.test("ScatterND", rows_first, [[3], [0]], m.draw(2, 1, 2, 2, 3))
    m.test("ScatterND", "line", [[0, 0, 1], [0, 0, 4], [1, 0, 1], [1, 0, 4]], m.draw(4))
    anywhere = m.generator.integers(-7, 7, (2, 2, 5))
    for reduction in ("none", "add", "mul", "max", "min"):
        m.test("ScatterElements", "line", anywhere, m.draw(2, 2, 5), axis=2, reduction=reduction)
        m.test("ScatterND", "line", [[1, 0], [0, 1], [1, 0]], m.draw(3, 7), reduction=reduction)
    m.test("GatherElements", "line", anywhere, axis=2)
    m.test("GatherElements", "line", along(0, [1, 1, 0], [3, 1, 6]))
    m.test("Compress", "line", [True, False, False, True], axis=2)
    m.test("Compress", "line", [False, True, True])
    # Only the first two are circular padding.
    end, start = m.node("Slice", "line", [5], [7], [2]), m.node("Slice", "line", [0], [3], [2])
    for parts in ((end, "line", start), (end, "line"), (start, "line"), (end, "line", end)):
        m.test("Concat", *parts, axis=2)


def old_forms(m: Model) -> None:
    def test_upsample(scales: list[float], mode: str) -> None:
        if m.opset < 9:
            m.test("Upsample", "plane", scales=scales, mode=mode)
        else:
            m.test("Upsample" if m.opset < 10 else "Resize", "plane", scales, mode=mode)

    for mode in ("nearest", "linear"):
        test_upsample([1.0, 1.0, 1.6, 3.0], mode)
        if m.opset == 10:
            test_upsample([1.0, 1.0, 1.5, 0.6], mode)
    m.test("Pad", "line", pads=[0, 0, 2, 0, 1, -1], value=1.5)
    m.test("Pad", "line", pads=[0, 0, 2, 0, 0, 3], mode="reflect")
    m.test("Clip", "line", min=-1.0, max=0.5)
    m.test("Clip", "line", max=0.5)
    m.test("Dropout", "line", ratio=0.5)
    for op in ("Softmax", "LogSoftmax"):
        m.test(op, "y")
        m.test(op, "y", axis=3)
    m.test("Gemm", m.node("Flatten", "line"), m.draw(14, 3), m.draw(3))
    if m.opset < 10:
        m.test("Slice", "y", starts=[1, -3], ends=[100, -1], axes=[3, 4])
        m.test("Slice", "line", starts=[1, 0], ends=[2, 1])
    for spatial, shape in ((1, [2]), (0, [2, 7])) if m.opset < 9 else ():
        parameters = [m.draw(*shape), m.draw(*shape), m.draw(*shape), abs(m.draw(*shape)) + 0.5]
        m.test("BatchNormalization", "line", *parameters, spatial=spatial)
    if m.opset >= 9:
        m.test("Scatter", "line", [[[6, 0]]], m.draw(1, 1, 2), axis=2)


def folds(m: Model) -> None:
    """Each result is a weight, so it must be known on loading."""

    def test_weight(op: str, *inputs: Any, **attributes: Any) -> None:
        values = m.node("Cast", m.node(op, *inputs, **attributes), to=TensorProto.FLOAT)
        m.test("MatMul", first, m.node("Reshape", values, [1, -1]))

    first = m.node("Reshape", m.node("Slice", m.node("Reshape", "line", [-1]), [0], [1]), [1, 1])
    w, matrix, vector = m.draw(2, 2, 3, 3), m.draw(3, 4), m.draw(4)
    for op in "Acos Asin Asinh Atan Atanh Cosh Elu Gelu Selu Sinh Softmax Softplus Tan".split():  # noqa: SIM905
        test_weight(op, matrix)
    for op in ("ArgMax", "LogSoftmax", "LpNormalization", "ReduceLogSumExp", "Trilu", "EyeLike"):
        test_weight(op, matrix)
    test_weight("Acosh", matrix + 2)
    test_weight("ReduceLogSum", matrix + 2, [1])
    test_weight("ThresholdedRelu", matrix, alpha=0.25)
    test_weight("Conv", w, m.draw(3, 2, 2, 2), pads=[1, 0, 1, 0])
    test_weight("ConvTranspose", w, m.draw(2, 1, 2, 2), strides=[2, 2])
    test_weight("MaxPool", w, kernel_shape=[2, 2])
    test_weight("InstanceNormalization", w, m.draw(2), m.draw(2))
    test_weight("Resize", w, "", [1.0, 1.0, 2.0, 1.5], mode="linear")
    test_weight("Pad", [[7, 8]], [0, 1, 1, 0], 3)
    test_weight("Gemm", matrix, matrix, transA=1)
    for factors in ((matrix, vector), (vector, vector), (m.draw(3), w), (w, m.draw(2, 3, 1))):
        test_weight("MatMul", *factors)
    test_weight("MatMul", [[1, 2], [3, -4]], [5, 6])
    test_weight("Einsum", m.draw(4, 2), w, equation="ab, b... -> a...")
    test_weight("Einsum", w, equation="iijk->kj")
    test_weight("Einsum", matrix, vector, vector, equation="bk,k,a")
    test_weight("CumSum", w, 2)
    test_weight("CumSum", [[1, 2, 3], [4, 5, 6]], -1, exclusive=1, reverse=1)
    test_weight("Trilu", w, -1, upper=0)
    test_weight("NonZero", w > 0)
    test_weight("OneHot", [[2, -1], [0, 5]], 3, [0.5, 2.0], axis=1)
    test_weight("Identity", m.many(2, "TopK", w, [2], axis=2)[0])
    test_weight("Identity", m.many(2, "TopK", [3, 1, 2, 1], [3], largest=0)[1])
    scales, zeros = [0.01, 0.004, 0.1], np.array([0, 5, -3], np.int8)
    stored = m.node("QuantizeLinear", matrix, scales, zeros, axis=0)
    test_weight("DequantizeLinear", stored, scales, zeros, axis=0)
    m.test("MatMul", "line", m.draw(7))


def integers(m: Model) -> None:
    def test_digits(value: str) -> None:
        """Its last three digits, which any rounding would spoil."""
        m.test_constant(m.node("Mod", m.node("Cast", value, to=TensorProto.INT64), 1000))

    for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32):
        ends = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min, 100], dtype)
        for op in ("Add", "Sub", "Mul"):
            test_digits(m.node(op, ends, np.array(101, dtype)))
        kind = helper.np_dtype_to_tensor_dtype(ends.dtype)
        test_digits(m.node("Cast", [2**40 + 300, -1, 2**31], to=kind))
    for op in ("Neg", "Abs"):
        test_digits(m.node(op, np.array([-128, 5], np.int8)))
    large = [2**60 + 1, 2**60 + 3]
    test_digits(m.node("Div", large, 7))
    test_digits(m.node("Range", large[0], large[1] + 2, 2))
    test_digits(m.node("CumSum", large, 0))
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Max", "Greater"):
        test_digits(m.node(op, large, 2**60 + 2))
    few = np.array([200, 3], np.uint8)
    test_digits(m.node("BitwiseNot", few))
    test_digits(m.node("BitShift", few, np.uint8(2), direction="LEFT"))

    labels = m.node("ArgMax", "x", axis=1)
    m.test("Sub", m.node("Mul", labels, 5_000_000), m.node("Pow", labels, 3))
    m.test("ReduceSum", m.node("Abs", m.node("Sub", 2, labels)), [2, 4])
    m.test("Cast", m.node("Add", labels, 252), to=TensorProto.UINT8)
    m.test("Clip", m.node("Neg", labels), -2, 2**62)
    m.test("Cast", m.node("Less", labels, 2**62), to=TensorProto.INT8)
    as_floats = m.node("Cast", labels, to=TensorProto.FLOAT)
    larger = m.node("Resize", as_floats, "", [1.0, 1.0, 1.0, 1.0, 1.6])
    m.test("Cast", larger, to=TensorProto.INT32)
    # Too large for a float, but only cast to one.
    m.test("Cast", m.node("Mul", m.node("Mul", labels, 4097), 4099), to=TensorProto.FLOAT)


def many_axes(m: Model) -> None:
    """More than the five that a graph's nodes take."""
    for axis in (0, 1, 3, 5):
        part = m.node("Unsqueeze", "y", [axis])
        stack = m.node("Concat", part, m.node("Neg", part), m.node("Relu", part), axis=axis)
        m.outputs.append(stack)
        m.test("ArgMax", stack, axis=axis, keepdims=axis % 2)
    blocks = m.node("Reshape", "plane", [2, 2, 2, 2, 3, 2])
    for mode in ("constant", "reflect"):
        m.test("Pad", blocks, [1, 0, 0, 0, -1, 0, 0, 0, 1, 0, 0, 1], 1.5, mode=mode)
    m.test("MatMul", blocks, m.draw(2, 3))
    m.test("Mul", blocks, m.draw(2, 1, 2, 1, 3, 1))
    m.test("Sub", m.node("Reshape", "y", [2, 1, 2, 1, 12, 1]), m.draw(2, 1, 3, 1, 2))
    for op in ("ReduceMean", "ReduceLogSumExp"):
        m.test(op, blocks, [1, 3, 5])
    m.test("ReduceMax", m.node("Transpose", blocks, perm=[0, 2, 4, 1, 3, 5]), [3, 4, 5])


def functions(m: Model) -> None:
    """Their inner names are also those of the model's inputs."""
    header = f'<domain: "local", opset_import: ["": {m.opset}, "local": 1]>'
    texts = (
        "Leaky <slope> (a) => (line) { line = LeakyRelu <alpha: float = @slope> (a) }",
        "Limit (a, low, high) => (b) { b = Clip(a, low, high) }",
        """Block <steep> (line, by) => (plane, x) {
            x = local.Leaky <slope: float = @steep> (line)
            plane = Mul(x, by)
        }""",
        """Either (test, a) => (b) {
            b = If(test) <then_branch = yes () => (float[2,2,7] c) { c = Neg(a) },
                          else_branch = no () => (float[2,2,7] d) { d = local.Leaky(a) }>
        }""",
    )
    m.functions = [parser.parse_function(header + text) for text in texts]
    m.test("Leaky", "line", slope=0.5, domain="local")
    m.test("Leaky", "plane", domain="local")
    m.test("Limit", "line", -1.0, domain="local")
    m.test("Limit", "line", "", 1.0, domain="local")
    first = m.many(2, "Block", "line", 3.0, steep=0.25, domain="local")
    m.outputs += m.many(2, "Block", *first, steep=-2.0, domain="local")
    for test in (True, False):
        m.test("Either", test, "line", domain="local")


def windows(m: Model) -> None:
    m.test("Conv", "x", m.draw(2, 2, 2, 3, 1), m.draw(2), group=2, pads=[0, 1, 2, 1, 0, 0])
    m.test("Conv", "plane", m.draw(1, 4, 2, 3), dilations=[2, 1], strides=[1, 2])
    spread = m.draw(2, 1, 3)
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        m.test("Conv", "line", m.draw(1, 2, 4), auto_pad=auto_pad, strides=[2])
        m.test("ConvTranspose", "line", spread, auto_pad=auto_pad, strides=[2])
        for op in ("AveragePool", "MaxPool"):
            m.test(op, "line", kernel_shape=[4], strides=[2], auto_pad=auto_pad)
    for extent in (12, 15, 16):
        m.test("ConvTranspose", "line", spread, strides=[2], output_shape=[extent])
    m.test("ConvTranspose", "line", spread, m.draw(2), group=2, dilations=[2], pads=[1, 2])
    m.test("ConvTranspose", "y", m.draw(2, 1, 2, 1, 2), strides=[2, 2, 1], output_padding=[1, 0, 0])
    for ceil_mode, pads in itertools.product((0, 1), ([1, 1, 1, 1], [0, 1, 1, 0])):
        window = {"kernel_shape": [3, 3], "strides": [2, 3], "pads": pads, "ceil_mode": ceil_mode}
        m.test("MaxPool", "plane", **window)
        m.test("AveragePool", "plane", **window)
        m.test("AveragePool", "plane", count_include_pad=1, **window)
    m.test("MaxPool", "y", kernel_shape=[2, 2, 2])
    rows = m.node("Flatten", "line")
    m.test("Gemm", rows, m.draw(3, 14), m.draw(3), transB=1)
    m.test("Gemm", rows, m.draw(2, 3), m.draw(14, 1), transA=1, alpha=0.5, beta=2.0)
    m.test("MatMul", "line", m.draw(7, 3))


def statistics(m: Model) -> None:
    scale, bias = m.draw(2), m.draw(2)
    for x in ("line", "y"):
        m.test("InstanceNormalization", x, scale, bias, epsilon=0.1)
        m.test("BatchNormalization", x, scale, bias, m.draw(2), abs(m.draw(2)) + 0.5)
    turned = m.node("Transpose", "y", perm=[0, 2, 3, 4, 1])
    for op in ("Softmax", "LogSoftmax"):
        m.test(op, "line")
        m.test(op, turned, axis=3)
        m.test(op, m.node("Add", "line", 10000.0))
    for op in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare"):
        since = 13 if op == "Sum" else 18
        m.outputs.append(m.with_axes(since, f"Reduce{op}", turned, [1, -1], keepdims=0))
    m.test("ReduceMean", "x")
    m.test("ReduceMax", "x", keepdims=0)
    m.test("GlobalAveragePool", "x")
    m.test("GlobalMaxPool", "plane")
    m.test("ArgMax", "y", axis=1)
    m.test("ArgMin", "line", axis=-1, keepdims=0)
    m.test("Cast", m.node("ArgMax", "line"), to=TensorProto.FLOAT)
    if m.opset >= 23:
        m.test("ArgMax", m.node("Clip", "line", -1.0, 1.0), axis=2, select_last_index=1)
        m.test("ReduceSum", "line", noop_with_empty_axes=1)
        m.test("GroupNormalization", "plane", m.draw(4), m.draw(4), num_groups=2)
        m.test("LayerNormalization", "y", m.draw(3, 4), m.draw(4), axis=3)
        m.test("LayerNormalization", "line", m.draw(2, 7), axis=1)
        m.test("RMSNormalization", "line", m.draw(7))
        statistics = (m.draw(2), abs(m.draw(2)))
        trained = m.many(3, "BatchNormalization", "y", scale, bias, *statistics, training_mode=1)
        m.outputs.append(trained[0])


def resizes(m: Model) -> None:
    row = m.node("Slice", "line", [0, 0], [1, 1])
    for how in (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ):
        way = {"coordinate_transformation_mode": how}
        m.test("Resize", row, "", [1.0, 1.0, 1.8], mode="linear", **way)
        m.test("Resize", row, "", "", [1, 1, 1], mode="linear", **way)
        m.test("Resize", row, "", "", [1, 1, 5], **way)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        way = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        m.test("Resize", row, "", [1.0, 1.0, 2.0], **way)
    m.test("Resize", "y", "", "", [1, 2, 3, 2, 7], mode="linear")
    m.test("Resize", "plane", "", [0.5, 1.5], axes=[3, 2], mode="linear")
    m.test("Resize", m.node("Resize", row, "", "", [1, 1, 10]), "", [1.0, 1.0, 0.7])


def movement(m: Model) -> None:
    far = 2**63 - 1
    m.test("Slice", "x", [1, -1, -100], [far, -far, 2], [1, 4, 0], [2, -2, 1])
    m.test("Concat", m.node("Slice", "line", [3], [3], [2]), "line", m.draw(2, 2, 1), axis=-1)
    m.test("Gather", "y", [[3, 1, -1], [0, 0, 2]], axis=4)
    m.test("Gather", "y", 1, axis=1)
    for mode in ("constant", "reflect", "edge"):
        m.test("Pad", "line", [0, 0, 2, 0, 1, 3], mode=mode)
    m.test("Pad", "line", [1, 0, -2, 0, 0, 1], 1.5)
    if m.opset < 13:
        m.outputs += m.many(2, "Split", "line", axis=2, split=[5, 2])
        m.outputs += m.many(2, "Split", "line")
        none, way = m.draw(0), {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
        m.test("Resize", "line", none, none, [2, 2, 5], nearest_mode="floor", **way)
    else:
        m.outputs += m.many(2, "Split", "line", [5, 2], axis=2)
        m.outputs += m.many(3, "Split", "line", axis=2, num_outputs=3)
        m.test("Pad", "line", [2, 3], "", [-1], mode="wrap")
    tall = m.with_axes(13, "Unsqueeze", "line", [-1, 0, 2, 4])
    m.outputs += [tall, m.with_axes(13, "Squeeze", tall, [0, -1])]
    m.test("Squeeze", tall)
    m.test("Expand", tall, [2, 1, 1, 1, 1, 1, 2])
    m.test("Mul", tall, m.draw(2, 1, 1, 1, 1))
    m.test("Tile", "line", [1, 2, 2])
    m.test("Flatten", "y", axis=-2)
    m.test("Reshape", m.node("Transpose", "y"), [0, -1, 2])
    m.test("Identity", "line")
    m.test("DepthToSpace", "plane", blocksize=2)
    m.test("DepthToSpace", "plane", blocksize=2, mode="CRD")
    m.test("SpaceToDepth", "plane", blocksize=2)


def constants(m: Model) -> None:
    left, right = [7, -7, 3, -8], [[2], [-3]]
    reals = [2.5, -1.5, 0.0, 3.25]
    less, shape = m.node("Less", left, right), m.node("Shape", "line")
    folded = [shape, less, m.node("Shape", "line", start=-2, end=9), m.node("Size", "line")]
    for op in "Add Sub Mul Div Mod Max Min Equal Greater GreaterOrEqual LessOrEqual".split():  # noqa: SIM905
        folded.append(m.node(op, left, right))
    folded += [m.node(op, reals) for op in ("Ceil", "Cos", "Floor", "Round", "Sign", "Sin", "Neg")]
    folded += [m.node(op, less, [True, False, True, False]) for op in ("And", "Or", "Xor")]
    folded += [m.node(f"Reduce{op}", m.draw(2, 3), [0]) for op in ("Mean", "Max", "L2", "Prod")]
    three = numpy_helper.from_array(np.array([3]))
    folded += [
        m.node("Mod", reals, 2.0, fmod=1),
        m.node("Pow", left, 2),
        m.node("Where", m.node("Not", less), left, right),
        m.node("Range", 9, 0, -4),
        m.node("CastLike", reals, shape),
        m.node("ConstantOfShape", [2], value=three),
        m.node("Constant", value_ints=[4, 5]),
        m.node("Constant", value_float=0.5),
        m.node("Tile", m.node("Transpose", m.draw(2, 3)), [2, 1]),
        m.node("Gather", m.draw(2, 3), [2, 0], axis=1),
    ]
    for dtype in (np.float16, np.float64, np.int8, np.int32):
        folded.append(m.node("Identity", np.array([-3, 1e-6, 100.5]).astype(dtype)))
    for constant in folded:
        m.test_constant(constant)
    for extent in (7, 8):
        branches = {
            f"{side}_branch": helper.make_graph(
                [helper.make_node(op, ["line"], [f"{side}{extent}"])],
                side,
                [],
                [helper.make_tensor_value_info(f"{side}{extent}", TensorProto.FLOAT, None)],
            )
            for side, op in (("then", "Relu"), ("else", "Neg"))
        }
        m.test("If", m.node("Equal", m.node("Gather", shape, 2), extent), **branches)


def write_integer_inputs() -> None:
    ramp = np.arange(4).reshape(1, 2, 2)
    large, stored = (20_000_000 + ramp).astype(np.int32), (150 + ramp).astype(np.uint8)
    write_case("integer_inputs", {"large": large, "bytes": stored, "halves": ramp / 2})


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_integer_inputs()
    families: dict[Callable[[Model], None], tuple[int, ...]] = {
        pointwise: (24,),
        logic: (19,),
        infinities: (20,),
        indexing: (18,),
        assignments: (18,),
        scatters: (18,),
        old_forms: (7, 9, 10),
        folds: (21,),
        integers: (21,),
        many_axes: (18,),
        functions: (18,),
        windows: (22,),
        statistics: (11, 23),
        resizes: (19,),
        movement: (11, 25),
        constants: (21,),
    }
    for family, opsets in families.items():
        for opset in opsets:
            model = Model(opset)
            family(model)
            model.write(f"{family.__name__}_{opset}")


if __name__ == "__main__":
    main()
