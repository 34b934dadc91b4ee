#!/usr/bin/env python3
"""Labels a TIFF stack, and keeps its voxel size: label_tiff.py MODEL.onnx WINDOW IN.tif OUT.tif"""

import sys

import tifffile
import voxfuse as vf

model, window, source, target = sys.argv[1:]
with tifffile.TiffFile(source) as file:
    stack, axes = file.asarray(), file.series[0].axes
    resolution = file.pages.first.resolution
    known = file.imagej_metadata or {}
if "C" in axes:  # ImageJ has it after Z
    stack = stack.swapaxes(axes.index("C"), 0)

labels = vf.SlidingWindows(model, int(window), labels=True)(stack)[0]
metadata = {"axes": "ZYX", **{key: known[key] for key in ("spacing", "unit") if key in known}}
tifffile.imwrite(target, labels, imagej=True, resolution=resolution, metadata=metadata)
