"""Runs ONNX's backend tests through the command line. Start it with run.sh.

Every case whose tensors are numbers is run, so voxfuse itself says what it supports. Each runs
twice: on data, and with all inputs constant. The exit status is 1 if a result is wrong, if the
program crashes or hangs, or if fewer cases are right than have been.
"""

import argparse
import collections
import copy
import enum
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

Array = Any  # of NumPy, which the linters do without

SUITES = ("node", "pytorch-converted", "pytorch-operator", "simple")
LEAST_RIGHT = {"on data": 1179, "on constants": 1309}
OLDEST_OPSET = 7
TIMEOUT_SECONDS = 60

NUMBERS = frozenset(
    {TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
    | {getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)}
)
# The inputs of these, but the first, are weights or settings in any real model.
TAKE_CONSTANTS = frozenset(
    """AffineGrid BatchNormalization CastLike Clip Compress Conv ConvTranspose Dropout Expand
    GatherND GroupNormalization InstanceNormalization LayerNormalization Pad PRelu Reshape Resize
    RMSNormalization Slice Split Squeeze Tile Unsqueeze Upsample""".split()  # noqa: SIM905
)
# voxfuse refuses their optional outputs, so the comparison leaves those out.
FIRST_OUTPUT_ONLY = frozenset({"BatchNormalization", "Dropout", "LayerNormalization"})
# The suite puts the last voxel at a fractional extent. PyTorch and voxfuse put it at the corner.
DISPUTED = frozenset(
    f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")
)


class Verdict(enum.Enum):
    RIGHT = "right"
    REFUSED = "refused"
    DISPUTED = "disputed"
    WRONG = "WRONG"
    CRASH = "CRASH"
    NOT_RUN = "not run"


class Result(NamedTuple):
    case: str
    way: str
    verdict: Verdict
    detail: str


def free_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def read_tensors(case: Path, kind: str) -> list[Array]:
    folder = case / "test_data_set_0"
    count = len(list(folder.glob(f"{kind}_*.pb")))
    files = (folder / f"{kind}_{i}.pb" for i in range(count))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def settings_in(graph: onnx.GraphProto) -> set[str]:
    names: set[str] = set()
    for node in graph.node:
        if node.op_type in TAKE_CONSTANTS or node.op_type.startswith("Reduce"):
            names.update(node.input[1:])
        elif node.op_type == "ScatterND":
            names.add(node.input[1])
    return names


def with_constants(
    model: onnx.ModelProto, values: dict[str, Array], constants: set[str]
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Returns the inputs that are left, too. A model needs one, even if nothing reads it."""
    model = copy.deepcopy(model)
    for name in constants & values.keys():
        model.graph.initializer.append(numpy_helper.from_array(values[name], name))
    if inputs := {name: value for name, value in values.items() if name not in constants}:
        return model, inputs
    wide = model.graph.output[0].type.tensor_type.elem_type == TensorProto.DOUBLE
    kind = TensorProto.DOUBLE if wide else TensorProto.FLOAT
    model.graph.input.append(helper.make_tensor_value_info("unread", kind, [1]))
    return model, {"unread": np.zeros(1)}


def difference(actual: Array, expected: Array, half: bool) -> str:
    """Integers must be exact. Floats get the suite's tolerance, and room for cancellation."""
    if actual.shape != expected.shape:
        return f"shape {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind == "f":
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        rtol, atol = (2e-3, 1e-3 * scale) if half else (1e-3, 1e-7 + 1e-6 * scale)
        bad = ~np.isclose(actual.astype("f8"), expected.astype("f8"), rtol, atol, equal_nan=True)
    else:
        bad = np.asarray(actual.astype(object) != expected.astype(object))
    if not bad.any():
        return ""
    return f"{bad.sum()} of {bad.size} differ, first {actual[bad][0]} for {expected[bad][0]}"


def run_model(
    program: Path, model: onnx.ModelProto, inputs: dict[str, Array], expected: list[Array]
) -> tuple[Verdict, str]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "m.onnx"))
        command = [str(program), "run", "m.onnx", "-o", "out.h5"]
        with h5py.File(Path(folder, "in.h5"), "w") as file:
            for i, (name, value) in enumerate(inputs.items()):
                file[str(i)] = value
                command += ["--input", f"{name}=in.h5:/{i}"]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Verdict.CRASH, "timed out"
        message = done.stderr.strip()
        if done.returncode == 2 and message:
            return Verdict.REFUSED, message
        if done.returncode != 0:
            return Verdict.CRASH, f"status {done.returncode}: {message}"

        half = any(value.dtype == np.float16 for value in [*inputs.values(), *expected])
        with h5py.File(Path(folder, "out.h5")) as file:
            for output, value in zip(model.graph.output, expected, strict=True):
                if output.name not in file:
                    return Verdict.WRONG, f"{output.name} is missing"
                if problem := difference(np.asarray(file[output.name]), value, half):
                    return Verdict.WRONG, f"{output.name}: {problem}"
    return Verdict.RIGHT, ""


def run_case(program: Path, case: Path) -> list[Result]:
    model = onnx.load(case / "model.onnx")
    ports = [*free_inputs(model.graph), *model.graph.output]
    if any(port.type.tensor_type.elem_type not in NUMBERS for port in ports):
        return [Result(case.name, way, Verdict.NOT_RUN, "its types") for way in LEAST_RIGHT]
    if not model.opset_import[0].domain and model.opset_import[0].version < OLDEST_OPSET:
        model = version_converter.convert_version(model, OLDEST_OPSET)

    names = [port.name for port in free_inputs(model.graph)]
    values = dict(zip(names, read_tensors(case, "input"), strict=True))
    expected = read_tensors(case, "output")
    if {node.op_type for node in model.graph.node} <= FIRST_OUTPUT_ONLY:
        del model.graph.output[1:], expected[1:]
    results = []
    for way, constants in zip(LEAST_RIGHT, (settings_in(model.graph), set(names)), strict=True):
        verdict, detail = run_model(program, *with_constants(model, values, constants), expected)
        if verdict is Verdict.WRONG and case.name in DISPUTED:
            verdict = Verdict.DISPUTED
        results.append(Result(case.name, way, verdict, detail))
    return results


def report(results: list[Result], verbose: bool) -> dict[str, int]:
    """Returns how many are right in each way."""
    quiet = {Verdict.RIGHT} if verbose else {Verdict.RIGHT, Verdict.REFUSED, Verdict.NOT_RUN}
    for result in results:
        if result.verdict not in quiet:
            print(f"{result.verdict.value}: {result.case} {result.way}: {result.detail}")
    right = {}
    for way in LEAST_RIGHT:
        counts = collections.Counter(result.verdict for result in results if result.way == way)
        print(f"{way}:", ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict))
        right[way] = counts[Verdict.RIGHT]
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the voxfuse program")
    parser.add_argument("--only", default="", metavar="REGEX", help="runs the cases that match")
    parser.add_argument("--verbose", action="store_true", help="prints each refusal")
    arguments = parser.parse_args()
    if not arguments.program.is_file():
        parser.error(f"there is no program {arguments.program}")

    root = Path(onnx.__file__).parent / "backend" / "test" / "data"
    files = (file for suite in SUITES for file in sorted((root / suite).glob("*/model.onnx")))
    cases = [file.parent for file in files if re.search(arguments.only, file.parent.name)]
    if not cases:
        parser.error(f"no case in {root} matches")
    os.environ.update(OMP_NUM_THREADS="1", OMP_PROC_BIND="false")  # the cases run side by side
    with ProcessPoolExecutor() as pool:
        each = pool.map(run_case, [arguments.program.resolve()] * len(cases), cases)
        results = [result for some in each for result in some]

    right = report(results, arguments.verbose)
    if not arguments.only and any(right[way] < least for way, least in LEAST_RIGHT.items()):
        print("fewer are right than have been:", LEAST_RIGHT)
        return 1
    return int(any(result.verdict in (Verdict.WRONG, Verdict.CRASH) for result in results))


if __name__ == "__main__":
    sys.exit(main())
