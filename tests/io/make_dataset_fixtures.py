#!/usr/bin/env python3
"""Writes the datasets in fixtures/ to read and to refuse. Needs h5py and netCDF4."""

import struct
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np

FOLDER = Path(__file__).parent / "fixtures"
Variables = dict[str, tuple[Any, dict[str, Any]]]  # values and attributes, by name


def write_datasets() -> None:
    with h5py.File(FOLDER / "datasets.h5", "w") as file:
        file["counting"] = np.arange(2 * 3 * 4 * 5 * 6, dtype="f4").reshape(2, 3, 4, 5, 6)
        file["scan/volume"] = np.arange(24, dtype=">i2").reshape(2, 3, 4) - 5
        file["special"] = [-np.inf, 1.5, np.nan]
        file["large"] = [1.0, 1e300]
        file["packed"] = np.array([2, -99, 4], dtype="i2").reshape(1, 1, 3)
        file["packed"].attrs.update(scale_factor=0.5, add_offset=10.0, _FillValue=np.int16(-99))
        file["text"] = "words"
        file["complex"] = np.array([1j])
        file["null"] = h5py.Empty("f4")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["elsewhere"] = h5py.ExternalLink("no_such_file.h5", "/x")
        file.create_dataset("huge", (1 << 20, 1 << 20, 1 << 20), "f4", chunks=(1, 1, 8))
        # HDF5 keeps the numbers from 256 to 511 for tests. This is inverting_filter.cpp.
        filtered = file.create_dataset(
            "filtered", (2,), "<f4", chunks=(2,), compression=511, allow_unknown_filter=True
        )
        filtered.id.write_direct_chunk((0,), bytes(255 - x for x in struct.pack("<2f", 1.5, 2)))
    with h5py.File(FOLDER / "linked.h5", "w") as file:
        file["volume"] = h5py.ExternalLink("datasets.h5", "/scan/volume")


def write_types() -> None:
    with h5py.File(FOLDER / "types.h5", "w", libver=("v110", "v110")) as file:
        for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"):
            for name, order in (("little", "<"), ("big", ">")):
                file[f"{name}/{kind}"] = np.array([0, 1, 100], order + kind)
        file["mask"] = [False, True, True]
        file["beyond_float64"] = np.array(["1", "1e400"], np.longdouble)
        file["unsigned_extremes"] = np.array([255, 65535], "u2")
        file["nine_axes"] = np.ones((1,) * 9)
        file["bad_scale"] = [1]
        file["bad_scale"].attrs["scale_factor"] = np.nan
        file["matlab_text"] = np.array([[104], [105]], "u2")
        file["matlab_text"].attrs["MATLAB_class"] = np.bytes_("char")
        file["matlab_empty"] = np.array([0, 3], "u8")
        file["matlab_empty"].attrs["MATLAB_empty"] = np.uint8(1)
        checked = file.create_dataset("bad_checksum", (2,), "f4", fletcher32=True)
        checked.id.write_direct_chunk((0,), bytes(range(12)))


def write_netcdf() -> None:
    """Each variable stands for 1, 200 and a missing value."""
    with netCDF4.Dataset(FOLDER / "masked.nc", "w") as file:
        file.createDimension("x", 3)
        values = np.ma.array([1, 200, 0], mask=[False, False, True])
        for kind in ("i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"):
            file.createVariable(f"default_{kind}", kind, "x")[:] = values
        unwritten = file.createVariable("unwritten", "i2", "x")
        unwritten.scale_factor = 0.5
        unwritten[:2] = values[:2]
        # Its first value and its fill value are the same in float32.
        close = file.createVariable("close_to_fill", "i4", "x", fill_value=2**30 + 1)
        close.add_offset = 1.0 - 2**30
        close[:] = values
        unsigned = file.createVariable("unsigned", "i1", "x", fill_value=-1)
        unsigned[:] = [1, 200 - 256, -1]
        unsigned.setncattr("_Unsigned", "true")
        wide = file.createVariable("missing_in_float64", "f4", "x")
        wide[:] = [1, 200, 1e20]
        wide.setncattr("missing_value", 1e20)
    with netCDF4.Dataset(FOLDER / "one_variable.nc", "w") as file:
        for axis in "zyx":
            file.createDimension(axis, 2)
        file.createVariable("density", "u1", tuple("zyx"))[:] = 255


def write_invalid_values() -> None:
    """Each variable of the first two files stands for 1, 200 and a missing value."""
    packed = {"scale_factor": 0.5, "add_offset": 100.0}
    unsigned = {"_Unsigned": "true"}
    as_in_cf: Variables = {
        "range": (np.array([1, 200, -999], "f4"), {"valid_range": np.array([1, 200], "f4")}),
        "min": (np.array([1, 200, 0], "i4"), {"valid_min": np.int32(1)}),
        "max": (np.array([1, 200, np.inf], "f8"), {"valid_max": 200.0}),
        "range_over_max": (
            np.array([1, 200, 201], "u1"),
            {"valid_range": np.array([0, 200], "u1"), "valid_max": np.uint8(5)},
        ),
        "packed": (
            np.array([-198, 200, 201], "i2"),
            {"valid_range": np.array([-198, 200], "i2"), **packed},
        ),
        "packed_falling": (
            np.array([-1, -200, -201], "i2"),
            {"valid_min": np.int16(-200), "scale_factor": -1.0},
        ),
        "unsigned": (
            np.array([1, -56, -55], "i1"),
            {"valid_range": np.array([1, -56], "i1"), **unsigned},
        ),
        "float32_bound": (np.array([1, 200, 200 + 1e-9], "f8"), {"valid_max": np.float32(200)}),
    }
    with netCDF4.Dataset(FOLDER / "invalid.nc", "w") as file:
        file.createDimension("x", 3)
        for name, (values, attributes) in as_in_cf.items():
            variable = file.createVariable(name, values.dtype, "x", fill_value=99)
            variable[:] = values
            variable.setncatts(attributes)
            assert variable[:].tolist() == [1, 200, None], name
    # netCDF4 passes over these attributes, or takes them for others.
    loosely: Variables = {
        "float32_mark": (np.array([1, 200, 1e20], "f8"), {"missing_value": np.float32(1e20)}),
        "float32_fill": (np.array([1, 200, -9999.9], "f8"), {"_FillValue": np.float32(-9999.9)}),
        "float32_on_int": (
            np.array([1, 200, 99999999], "i4"),
            {"_FillValue": np.float32(99999999)},
        ),
        "mark_on_float16": (np.array([1, 200, -9999], "f2"), {"missing_value": -9999}),
        "text": (np.array([1, 200, 1e20], "f4"), {"missing_value": "1.e+20f"}),
        "text_range": (np.array([1, 200, -1], "i2"), {"valid_range": np.bytes_("0, 200")}),
        "no_number": (
            np.array([1, 200, np.nan], "f4"),
            {"missing_value": "N/A", "_FillValue": "NaN"},
        ),
        "unsigned_by_range": (
            np.array([1, -56, -1], "i1"),
            {"valid_range": np.array([0, 254], "i2")},
        ),
        "wide_unsigned": (np.array([1, -56, -1], "i1"), {"valid_max": np.int16(254), **unsigned}),
        "signed_range": (np.array([1, 200, 255], "u1"), {"valid_range": np.array([0, -2], "i1")}),
        "unpacked": (
            np.array([-198, 200, 201], "i2"),
            {"valid_range": np.array([1, 200], "f4"), **packed},
        ),
        "unpacked_falling": (
            np.array([-1, -200, -201], "i2"),
            {"valid_max": 200.0, "scale_factor": -1.0},
        ),
    }
    odd: Variables = {
        "rounded_bounds": (np.array([0.1, 0.7], "f8"), {"valid_range": np.array([0.1, 0.7], "f4")}),
        "wide_bounds": (np.array([0.7, 1.1], "f4"), {"valid_range": [0.7, 1.1]}),
        "near_zero": (np.array([1e-60, -1e-300], "f8"), {"missing_value": np.float32(0)}),
        "reversed": (np.array([1, 2], "i1"), {"valid_range": np.array([0, -1], "i1")}),
        "three": (np.array([1, 2], "i1"), {"valid_range": [1, 2, 3]}),
    }
    for file_name, variables in (("loosely_marked.h5", loosely), ("odd_ranges.h5", odd)):
        with h5py.File(FOLDER / file_name, "w") as file:
            for name, (values, attributes) in variables.items():
                file.create_dataset(name, data=values).attrs.update(attributes)


def write_by_h5py_options() -> None:
    """Needs h5py on HDF5 2. Each /v holds 0 to 7, each 64 times."""
    values = np.arange(512, dtype="f4").reshape(8, 8, 8) // 64
    with h5py.File(FOLDER / "lzf.h5", "w") as file:
        dataset = file.create_dataset("v", data=values, compression="lzf", shuffle=True)
        assert dataset.id.get_storage_size() < values.nbytes
    with h5py.File(FOLDER / "hdf5_2.h5", "w", libver="v200") as file:
        file.create_dataset("v", data=values, compression="gzip")
    with h5py.File(FOLDER / "elsewhere.h5", "w") as file:
        for name in ("lzf", "hdf5_2"):
            layout = h5py.VirtualLayout(values.shape, "f4")
            layout[:] = h5py.VirtualSource(f"{name}.h5", "v", values.shape)
            file.create_virtual_dataset(f"virtual_{name}", layout)
        file["linked_hdf5_2"] = h5py.ExternalLink("hdf5_2.h5", "/v")


def write_damaged_cases() -> None:
    """Each has one wrong field in the heap of its strings, as found by changing bytes at random."""
    for name in ("crash", "loop"):
        path = FOLDER / f"damaged_{name}.h5"
        with h5py.File(path, "w") as file:
            file.attrs["op"] = "conv3d"
        data = bytearray(path.read_bytes())
        heap = data.index(b"GCOL")
        if name == "crash":  # the string's index in the heap
            struct.pack_into("<I", data, data.index(struct.pack("<IQ", 6, heap)) + 12, 1 << 31)
        else:  # the size of the free space after the string
            struct.pack_into("<Q", data, heap + 48, 0)
        path.write_bytes(data)


def main() -> None:
    write_datasets()
    write_types()
    write_netcdf()
    write_invalid_values()
    write_by_h5py_options()
    write_damaged_cases()


if __name__ == "__main__":
    main()
