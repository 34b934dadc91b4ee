"""The command line on files that imaging libraries write, and as they read its own."""

import gzip
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import voxfuse as vf
from support import MODELS, assert_close

nib = pytest.importorskip("nibabel")
sitk = pytest.importorskip("SimpleITK")

UNET = MODELS / "unet.script_13_open.onnx"
AFFINE = np.array([[0, -0.75, 0, 30], [1.5, 0, 0, -12], [0, 0, -2, 7], [0, 0, 0, 1]])
SCAN = np.random.default_rng(0).integers(-900, 2000, (13, 22, 27), np.int16)  # (k, j, i)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def voxfuse(*arguments, status=0):
    done = subprocess.run(["voxfuse", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert not list(Path().glob(".voxfuse*"))
    return done


def refusal(*arguments):
    (line,) = voxfuse("run", *arguments, status=2).stderr.splitlines()
    return line


def model_of(text, name="model.onnx"):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> ' + text), name)
    return name


def same():
    return model_of("same (float[N,C,D,H,W] x) => (float[N,C,D,H,W] y) { y = Identity(x) }")


def save(name, values=SCAN, kind=nib.Nifti1Image, affine=AFFINE):
    kind(values.T, affine).to_filename(name)
    return name


def load(name):
    return np.asarray(nib.load(name).dataobj).T


def dataset(name, path="y"):
    with h5py.File(name) as file:
        return file[path][()]


def labels_of(values, window=(8, 16, 16), **options):
    return vf.SlidingWindows(UNET, window, **options)(values)[0].argmax(0)


def assert_same_labels(got, expected):
    assert (got.dtype, got.shape) == (np.uint8, expected.shape)
    assert 0 < expected.mean() < 1
    assert (got != expected).mean() < 1e-3  # the command may have run on a GPU


def assert_same_geometry(one, other):
    assert np.array_equal(nib.load(one).affine, nib.load(other).affine)
    one, other = sitk.ReadImage(one), sitk.ReadImage(other)
    for ask in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(one, ask)() == getattr(other, ask)()


@pytest.mark.parametrize("more", [[], ["--memory", "1M"]])
def test_a_scan_becomes_labels(more):
    command = ["--input", f"x={save('a.nii.gz')}", "--window", "8,16,16", "--labels", *more]
    voxfuse("run", UNET, *command, "-o", "b.nii.gz")
    assert_same_labels(load("b.nii.gz"), labels_of(SCAN))
    assert_same_geometry("a.nii.gz", "b.nii.gz")


def test_a_real_scan():
    scan = Path(os.environ.get("VOXFUSE_TEST_DATA", "absent"), "network/anatomical.nii")
    if not scan.exists():
        pytest.skip("VOXFUSE_TEST_DATA is not set")
    voxfuse("run", UNET, "--input", scan, "--window", "16", "--labels", "-o", "b.nii.gz")
    assert_same_labels(load("b.nii.gz"), labels_of(load(scan), 16))
    assert_same_geometry(scan, "b.nii.gz")


def test_monais_order_and_rule():
    options = ["--window", "8,16,16", "--window-rule", "monai", "--overlap", "0.25", "--mirror"]
    voxfuse("run", UNET, "--input", save("a.nii"), *options, "--nifti-order", "ijk", "-o", "b.nii")
    windows = vf.SlidingWindows(UNET, (8, 16, 16), rule="monai", overlap=0.25, mirror="dhw")
    assert_close(nib.load("b.nii").get_fdata(), np.moveaxis(windows(SCAN.T)[0], 0, -1))
    assert np.array_equal(nib.load("b.nii").affine, AFFINE)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(
    ("stored", "name"), [(">i2", "a.nii"), ("u1", "A.NII.GZ"), ("f8", "a.nii")]
)
def test_values_are_scaled_and_swapped(kind, stored, name):
    header = kind.header_class(endianness=">" if stored[0] == ">" else "<")
    image = kind(SCAN.T / 7.0, AFFINE, header)
    image.set_data_dtype(stored)
    image.to_filename(name)
    voxfuse("run", same(), "--input", name, "-o", "b.nii")
    assert_close(load("b.nii"), load(name), 1e-7)
    assert type(nib.load("b.nii")) is kind
    report = json.loads(voxfuse("inspect", name, "--json").stdout)
    assert (report["shape"], report["affine"]) == (list(SCAN.shape), list(AFFINE.flat))


def test_channels_from_files_or_a_fourth_axis():
    both = np.stack([SCAN, -SCAN]).astype("f4")
    both[0, 1, 2, 3] = np.nan
    with h5py.File("b.h5", "w") as file:
        file["second"] = both[1]
    voxfuse("run", same(), "--input", save("a.nii", both[0]), "--input", "b.h5", "-o", "c.h5")
    voxfuse("run", same(), "--input", save("d.nii.gz", both), "-o", "e.h5")
    assert_close([dataset("c.h5")[0], dataset("e.h5")[0]], [both, both], 0)
    moved = ["--input", "a.nii", "--input", save("f.nii", affine=np.eye(4)), "-o", "c.h5"]
    assert "affine differs" in voxfuse("run", same(), *moved).stderr
    moved[3] = save("g.nii", SCAN[1:])
    assert "another channel" in refusal(same(), *moved)


def patched(offset, layout, *values):
    whole = Path(save("whole.nii")).read_bytes()
    return whole[:offset] + struct.pack(layout, *values) + whole[offset + struct.calcsize(layout) :]


@pytest.mark.parametrize("packs", [False, True])
def test_damaged_files_are_refused_and_the_output_stays(packs):
    whole, name = patched(0, "i", 348), "bad.nii.gz" if packs else "bad.nii"
    cases = [
        (whole[:-1], "truncated"),
        (whole[:100], "too short"),
        (b"", "too short"),
        (b"x" * 999, "neither NIfTI"),
        (patched(42, "3h", 32767, 32767, 32767), "truncated or inconsistent"),
        (patched(42, "h", -5), "extent of -5"),
        (patched(40, "h", 9), "9 axes"),
        (patched(70, "h", 32), "element type"),
        (patched(72, "h", 64), "64 bits"),
        (patched(108, "f", 1e12), "truncated or inconsistent"),
        (patched(108, "f", -4), "cannot start at"),
    ]
    if packs:
        packed = gzip.compress(whole)
        cases = [(gzip.compress(content), text) for content, text in cases]
        cases += [(packed[:-999], "truncated"), (packed[:-8] + bytes(8), "is damaged")]
    Path("out.nii.gz").write_text("earlier")
    for content, text in cases:
        Path(name).write_bytes(content)
        assert text in refusal(same(), "--input", name, "-o", "out.nii.gz")
    assert Path("out.nii.gz").read_text() == "earlier"
    assert "would overwrite" in refusal(same(), "--input", "whole.nii", "-o", "whole.nii")


def test_extents_that_do_not_suit():
    command = [UNET, "--input", save("a.nii"), "-o", "b.h5"]
    assert "are (12, 20, 24) and (16, 24, 28), and voxfuse run --pad" in refusal(*command)
    expected = vf.load(UNET)(np.pad(SCAN, [(1, 2), (1, 1), (0, 1)]))[..., 1:-2, 1:-1, :-1]
    for more in ([], ["--memory", "1M"]):
        voxfuse("run", *command, "--pad", *more)
        assert_close(dataset("b.h5", "y0"), expected)
        voxfuse("run", *command, "--pad", "--labels", *more)
        assert_same_labels(dataset("b.h5", "y0"), expected[0].argmax(0))


def test_fixed_extents_are_the_window():
    fixed = "fixed (float[1,1,8,8,8] x) => (float y) "
    model = model_of(fixed + "{ m = GlobalAveragePool(x) y = Sub(x, m) }")
    said = voxfuse("run", model, "--input", save("a.nii"), "-o", "b.h5").stdout
    assert "(8, 8, 8), the model's fixed extents" in said
    assert_close(dataset("b.h5"), vf.SlidingWindows(model)(SCAN))
    model = model_of(fixed + "{ y = GlobalAveragePool(x) }")
    assert "fixed extents (8, 8, 8)" in refusal(model, "--input", "a.nii", "-o", "b.h5")


def test_a_model_from_keras_has_its_channels_last():
    model = model_of(
        """keras (float[N,8,8,8,1] x) => (float y) <float[2,1,1,1,1] w = {1, -1}> {
        a = Transpose<perm=[0,4,1,2,3]>(x) b = Conv(a, w) y = Transpose<perm=[0,2,3,4,1]>(b) }"""
    )
    voxfuse("run", model, "--input", save("a.nii"), "--labels", "-o", "b.nii")
    assert np.array_equal(load("b.nii"), SCAN < 0)


@pytest.mark.parametrize(("code", "dtype"), [(9, "bool"), (2, "uint8"), (5, "int16"), (7, "int64")])
def test_a_declared_type_is_kept(code, dtype):
    model = model_of(
        f"""mask (float[N,C,D,H,W] x) => ({dtype}[N,C,D,H,W] y) <float z = {{0}}>
        {{ above = Greater(x, z) y = Cast<to={code}>(above) }}"""
    )
    for more in ([], ["--memory", "1M"], ["--compress"]):
        voxfuse("run", model, "--input", save("a.nii"), "-o", "b.h5", *more)
        assert dataset("b.h5").dtype == dtype
        assert np.array_equal(dataset("b.h5")[0, 0], SCAN > 0)
    assert vf.load(model)(SCAN).dtype == dtype


def test_many_classes_take_two_bytes():
    scores = np.random.default_rng(1).random((300, 3, 4, 5), "f4")
    for more in ([], ["--window", "2"]):
        voxfuse("run", same(), "--input", save("a.nii", scores), "--labels", "-o", "b.nii", *more)
        assert load("b.nii").dtype == np.uint16
        assert np.array_equal(load("b.nii"), scores.argmax(0))


def test_axes_by_option_or_by_ilastiks_tags():
    values = np.random.default_rng(2).random((5, 6, 7, 3), "f4")  # x, y, z, c
    with h5py.File("a.h5", "w") as file:
        file["plain"] = file["tagged"] = values
        file["tagged"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "xyzc"]})
    model = model_of(
        """first (float[N,3,D,H,W] x) => (float y) <float[1,3,2,1,1] w = {1,2,3,4,5,6}>
        { y = Conv<pads=[0,0,0,1,0,0]>(x, w) }"""
    )
    expected = vf.load(model)(values.T).transpose(0, 1, 4, 3, 2)  # in the file's order again
    voxfuse("run", model, "--input", "a.h5:/plain", "--axes", "xyzc", "-o", "b.h5")
    voxfuse("run", model, "--input", "a.h5:/tagged", "-o", "c.h5", "--memory", "1M")
    assert_close([dataset("b.h5"), dataset("c.h5")], [expected, expected])
    with h5py.File("c.h5") as file:
        tags = json.loads(file["y"].attrs["axistags"])["axes"]
    assert "".join(tag["key"] for tag in tags) == "tcxyz"
    for axes, text in (("zyx", "has shape"), ("zzxc", "once each")):
        assert text in refusal(model, "--input", "a.h5:/plain", "--axes", axes, "-o", "b.h5")


def test_geometry_passes_through_compressed_hdf5():
    labels = ["--window", "8,16,16", "--labels"]
    voxfuse("run", UNET, "--input", save("a.nii"), *labels, "--compress", "-o", "b.h5")
    with h5py.File("b.h5") as file:
        assert file.attrs["voxfuse_format"] == 1
        assert file["y0"].compression == "gzip"
        assert list(file["y0"].attrs["element_size_um"]) == [2000, 750, 1500]
        assert_same_labels(file["y0"][()], labels_of(SCAN))
    voxfuse("run", same(), "--input", "b.h5", "-o", "c.nii")
    assert np.array_equal(nib.load("c.nii").affine, AFFINE)


@pytest.mark.parametrize("more", [[], ["--labels", "--compress"]])
def test_netcdfs_coordinates_are_kept(more):
    netcdf = pytest.importorskip("netCDF4")
    axes = dict(zip(("depth", "lat", "lon"), SCAN.shape, strict=True))
    with netcdf.Dataset("a.nc", "w") as file:
        for name, extent in axes.items():
            file.createDimension(name, extent)
            file.createVariable(name, "f8", name)[:] = np.arange(extent) / 4
        file["lat"].units = "degrees_north"
        file.createVariable("heat", "i2", tuple(axes))[:] = SCAN
    voxfuse("run", UNET, "--input", "a.nc:/heat", "--window", "8", "-o", "b.nc", *more)
    with netcdf.Dataset("b.nc") as file:
        assert file["y0"].dimensions[-3:] == tuple(axes)
        assert file["lat"].units == "degrees_north"
        assert np.array_equal(file["lon"][:], np.arange(27) / 4)


def test_one_bad_scan_costs_no_other():
    Path("in").mkdir()
    scans = {"a": SCAN, "c [1]": SCAN[:9, ::-1], "d": -SCAN}
    for name, values in scans.items():
        save(f"in/{name}_0000.nii.gz", values)
    Path("in/b_0000.nii.gz").write_bytes(Path("in/a_0000.nii.gz").read_bytes()[:2000])
    command = [UNET, "--input", "in/{scan}_0000.nii.gz", "--window", "8,16,16", "--labels"]
    said = voxfuse("run", *command, "-o", "{scan}.nii.gz", status=2).stderr
    assert "b_0000.nii.gz: is truncated" in said
    assert "1 of 4 scans failed: b\n" in said
    assert not Path("b.nii.gz").exists()
    for name, values in scans.items():
        assert_same_labels(load(f"{name}.nii.gz"), labels_of(values))
    shutil.copy("in/a_0000.nii.gz", "in/b_0000.nii.gz")
    voxfuse("run", *command, "-o", "{scan}.nii.gz")
    assert "{scan}" in refusal(*command, "-o", "one.nii.gz")


def test_the_preview_has_labels_over_the_input():
    from PIL import Image

    scan = np.zeros((20, 20, 20), "f4")
    scan[5:15, 5:15, 5:15] = 1
    scores = np.stack([1 - scan, scan])  # the first channel is drawn
    command = [
        same(),
        "--input",
        save("a.nii", scores, affine=np.eye(4)),
        "--labels",
        "-o",
        "b.nii",
    ]
    voxfuse("run", *command, "--preview", "b.png")
    pixels = np.asarray(Image.open("b.png"), int)
    assert pixels.shape == (512, 3 * 512 + 16, 3)
    for left in (0, 520, 1040):
        assert list(pixels[10, left + 10]) == [255] * 3
        assert np.ptp(pixels[256, left + 256]) > 100
    assert ".png" in refusal(*command, "--preview", "b.jpg")
