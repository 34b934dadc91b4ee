#!/usr/bin/env python3
"""Writes the datasets in fixtures/ to read and to refuse. Needs h5py and netCDF4."""

import struct
from pathlib import Path

import h5py
import netCDF4
import numpy as np

FOLDER = Path(__file__).parent / "fixtures"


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
    write_damaged_cases()


if __name__ == "__main__":
    main()
