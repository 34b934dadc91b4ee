"""ONNX files, whole and streamed. ONNX Runtime or PyTorch gave the fixtures' expected values."""

import gc
import pickle

import h5py
import jax
import numpy as np
import pytest
import torch
import voxfuse as vf
import zarr
from support import MODELS, assert_close, misses

UNET = MODELS / "unet.script_13_open.onnx"


def case_of(file):
    with h5py.File(MODELS / f"{file.name.split('.')[0]}.h5") as case:
        return {name: case[name][()] for name in case}


# The C++ tests draw V-Net's weights.
FILES = sorted(set(MODELS.glob("*.onnx")) - set(MODELS.glob("vnet*")))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_fixtures(file, device):
    model, case = vf.load(file), case_of(file)
    inputs = {name: torch.as_tensor(case[name]).to(device) for name in model.input_names}
    results = model(**inputs)
    assert_close(
        results if isinstance(results, tuple) else [results],
        [case[name] for name in model.output_names],
        2e-5,
    )


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, jax.numpy.asarray])
def test_results_are_of_the_callers_kind(convert):
    file = MODELS / "layers.script_20_fixed.onnx"
    model, case = vf.load(file), case_of(file)
    x = convert(case["x"])
    results = dict(zip(model.output_names, model(x), strict=True))
    assert all(type(y) is type(x) for y in results.values())
    assert "int" in str(results["y15"].dtype)
    assert_close([results["y0"], results["y15"]], [case["y0"], case["y15"]], 2e-5)


def test_scans_as_they_are_stored():
    model = vf.load(UNET)
    scan = np.random.default_rng(0).integers(-1024, 3000, (8, 16, 24), np.int16)
    expected = model(scan.astype("f4")[None, None])
    for given in (scan, scan[None], scan[..., None], scan.astype(">i2"), np.asfortranarray(scan)):
        assert_close(model(given), expected)
    assert model(scan.astype("f8")).dtype == np.float64
    assert_close(pickle.loads(pickle.dumps(model))(scan), expected, 0)


def test_networks_are_cached_and_go_with_their_model():
    model, x = vf.load(UNET), np.ones((8, 8, 8), "f4")
    before = misses()
    assert "workspace" in model.describe(x)
    model(x), model(x + 1)
    assert misses() == before + 1
    del model
    gc.collect()
    vf.load(UNET)(x)
    assert vf.cache_info().entries == 1


def test_refusals(tmp_path):
    with pytest.raises(vf.Error, match=r"absent\.onnx"):
        vf.load(tmp_path / "absent.onnx")
    (tmp_path / "cut.onnx").write_bytes(UNET.read_bytes()[:999])
    with pytest.raises(vf.Error, match="truncated or damaged") as caught:
        vf.load(str(tmp_path / "cut.onnx"))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    model, x = vf.load(UNET), np.ones((8, 8, 8), "f4")
    with pytest.raises(vf.Error, match=r'input "x": has shape \(1, 3, 8, 8, 8\)'):
        model(np.ones((1, 3, 8, 8, 8), "f4"))
    with pytest.raises(vf.Error, match='input "x": holds complex64'):
        model(x * 1j)
    for args, kwargs in (((), {}), ((x, x), {}), ((x,), {"x": x}), ((), {"image": x})):
        with pytest.raises(TypeError, match="inputs once: x"):
            model(*args, **kwargs)


@pytest.fixture(scope="module")
def scan():
    return np.random.default_rng(1).integers(0, 200, (40, 48, 56), np.int16)


@pytest.fixture(params=["h5py", "zarr", "memmap"])
def make_array(request, tmp_path):
    with h5py.File(tmp_path / "volumes.h5", "w") as file:

        def make(name, shape, dtype):
            chunks = (1,) * (len(shape) - 3) + (16, 20, 24)
            if request.param == "h5py":
                return file.create_dataset(name, shape, dtype, chunks=chunks, compression="lzf")
            if request.param == "zarr":
                return zarr.create_array(tmp_path / name, shape=shape, dtype=dtype, chunks=chunks)
            return np.lib.format.open_memmap(tmp_path / name, "w+", dtype, shape)

        yield make


def test_streaming_gives_the_whole_volumes_result(scan, make_array, tmp_path):
    model, source = vf.load(UNET), make_array("scan", scan.shape, "i2")
    source[...] = scan
    assert model.output_shapes(source) == {"y0": (1, 2, *scan.shape)}
    target, shares = make_array("result", (2, *scan.shape), "f4"), []
    model.stream(source, {"y0": target}, memory=2e6, scratch=tmp_path, progress=shares.append)
    assert_close(target[...], model(scan)[0])
    assert len(shares) > 4
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_progress_bar(scan, capsys):
    model, target = vf.load(UNET), np.empty((2, *scan.shape))
    model.stream(scan, target, progress=False)
    assert capsys.readouterr().err == ""
    model.stream(scan, target)
    assert "100%" in capsys.readouterr().err


def test_streaming_refuses_to_lose_values(scan, make_array):
    model, both = vf.load(UNET), make_array("both", (2, *scan.shape), "f4")
    with pytest.raises(vf.Error, match='output "y0": overlaps the input "x"'):
        model.stream(both[0] if isinstance(both, np.ndarray) else both, both)
    with pytest.raises(vf.Error, match="uint8 cannot hold"):
        model.stream(scan, make_array("bytes", both.shape, "u1"), progress=False)
    with pytest.raises(vf.Error, match=r"has shape \(1, 2, 40, 48, 56\), but its array has"):
        model.stream(scan, make_array("small", scan.shape, "f4"), progress=False)
    with pytest.raises(MemoryError, match="memory: is 1000 bytes; this network needs at least"):
        model.stream(scan, both, memory=1000, progress=False)


class Lazy:
    def __init__(self, shape, read):
        self.shape, self.read = shape, read

    def __getitem__(self, index):
        return self.read(index)


def test_what_goes_wrong_in_a_reader_is_raised(scan):
    model, target = vf.load(UNET), np.empty((2, *scan.shape), "f4")
    for read, error, text in (
        (lambda index: 1 / 0, ZeroDivisionError, "division"),
        (lambda index: scan[index][1:], vf.Error, "for a slice of shape"),
        (lambda index: scan[index].T, vf.Error, "for a slice of shape"),
        (lambda index: model(scan), vf.Error, "cannot call voxfuse"),
    ):
        with pytest.raises(error, match=text):
            model.stream(Lazy(scan.shape, read), target, progress=False)
    model.stream(Lazy(scan.shape, scan.__getitem__), target, progress=False)
    assert_close(target, model(scan)[0])
