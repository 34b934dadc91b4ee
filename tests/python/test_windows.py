"""Sliding windows against MONAI's, around the same network."""

import runpy
import sys

import numpy as np
import pytest
import torch
import voxfuse as vf
import zarr
from monai.inferers import sliding_window_inference
from support import MODELS, ROOT, assert_close, fields, misses

UNET = MODELS / "unet.script_13_open.onnx"


@pytest.mark.parametrize("shape", [(1, 1, 21, 37, 30), (2, 1, 5, 16, 51), (1, 1, 7, 9, 3)])
@pytest.mark.parametrize(
    ("overlap", "blend"),
    [(0.5, "gaussian"), (0.25, "constant"), (0.0, "gaussian"), (0.6, "gaussian")],
)
def test_scores_are_monais(shape, overlap, blend, device):
    model, window = vf.load(UNET), (8, 16, 24)
    x = fields(shape)["ct"].to(device) + torch.rand(shape, device=device)
    expected = sliding_window_inference(x, window, 1, model, overlap, blend)
    scores = vf.SlidingWindows(model, window, overlap=overlap, rule="monai", blend=blend)(x)
    assert scores.device == x.device
    assert_close(scores, expected)


def test_labels_of_any_kind_of_array(device):
    x = torch.randint(-1000, 1000, (19, 20, 27), dtype=torch.int16)
    expected = vf.SlidingWindows(UNET, 16)(x.to(device)).argmax(1).cpu()
    assert 0 < expected.sum() < expected.numel()
    windows = vf.SlidingWindows(UNET, 16, labels=True)
    labels = windows(x.to(device))
    assert labels.dtype == torch.uint8
    assert torch.equal(labels.cpu(), expected)
    from_numpy = windows(np.asfortranarray(x.numpy()))
    assert from_numpy.dtype == np.uint8
    assert (from_numpy != expected.numpy()).mean() < 1e-3  # NumPy's run on the CPU


def test_one_network_serves_all_extents():
    windows, before = vf.SlidingWindows(UNET, 8), misses()
    for extent in (3, 8, 13):
        assert windows(np.ones((extent, 9, 10), "f4")).shape == (1, 2, extent, 9, 10)
    assert misses() == before + 1


def test_streaming_within_a_budget(tmp_path):
    windows = vf.SlidingWindows([UNET, UNET], (8, 16, 16), mirror="w")
    x = np.random.default_rng(0).random((20, 90, 100), "f4")
    assert windows.output_shapes(x) == {"y0": (1, 2, *x.shape)}
    target, shares = zarr.create_array(tmp_path / "y", shape=(2, *x.shape), dtype="f4"), []
    with pytest.raises(vf.OutOfMemory, match="needs at least") as caught:
        windows.stream(x, target, memory=1, progress=False)
    least = int(caught.value.problem.split()[-1])
    windows.stream(x, target, memory=1.5 * least, progress=shares.append)
    assert_close(target[...], windows(x)[0])
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_refusals():
    x = np.ones((8, 8, 8), "f4")
    for arguments, options, text in (
        ((), {}, "window: is needed"),
        ((0,), {}, "window: is 0"),
        (((8, 8.5, 8),), {}, "positive integers"),
        ((8,), {"overlap": 1}, "overlap: is 1"),
        ((8,), {"rule": "mine"}, "nnunet, monai"),
        ((8,), {"mirror": "q"}, "mirror"),
        (((8, 8, 9),), {}, r"nearest that it does are \(8, 8, 8\) and"),
    ):
        with pytest.raises(vf.Error, match=text):
            vf.SlidingWindows(UNET, *arguments, **options)(x)
    with pytest.raises(vf.Error, match="3 axes of voxels"):
        vf.SlidingWindows(UNET, 8)(x[0])
    with pytest.raises(vf.Error, match="cannot blend"):
        vf.SlidingWindows(MODELS / "layers.script_20_fixed.onnx")


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, str(UNET), "16", *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples/volumes" / name))


@pytest.fixture(scope="module")
def stack():
    volume = np.random.default_rng(2).integers(0, 4000, (18, 30, 33), np.uint16)
    return volume, vf.SlidingWindows(UNET, 16)(volume)[0].argmax(0)


def test_the_tiff_example(stack, tmp_path, monkeypatch):
    tifffile = pytest.importorskip("tifffile")
    metadata = {"axes": "ZYX", "spacing": 2.5, "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", stack[0], imagej=True, resolution=(4, 4), metadata=metadata
    )
    run_example("label_tiff.py", monkeypatch, tmp_path / "a.tif", tmp_path / "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert np.array_equal(file.asarray(), stack[1])
        assert (file.imagej_metadata["spacing"], file.pages.first.resolution) == (2.5, (4, 4))


def test_the_zarr_example(stack, tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a", data=stack[0], chunks=(8, 16, 16), attributes={"unit": "nm"})
    run_example("label_zarr.py", monkeypatch, tmp_path / "a", tmp_path / "b")
    labels = zarr.open_array(tmp_path / "b")
    assert (labels[...] != stack[1]).mean() < 1e-3  # on a GPU if there is one
    assert labels.attrs["unit"] == "nm"
