#!/usr/bin/env python3
"""Labels a Zarr array of any size within 1 GB: label_zarr.py MODEL.onnx WINDOW IN.zarr OUT.zarr"""

import sys

import voxfuse as vf
import zarr

model, window, source, target = sys.argv[1:]
volume = zarr.open_array(source, mode="r")
labels = zarr.create_array(target, shape=volume.shape[-3:], chunks=volume.chunks[-3:], dtype="u1")
labels.attrs.update(volume.attrs)
vf.SlidingWindows(model, int(window), labels=True).stream(volume, labels, memory=1e9)
