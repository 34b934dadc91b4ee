"""Runs pytest for ctest, unless this Python lacks a requirement: run.py SKIP_STATUS FILE"""

import importlib.util
import sys

if absent := [
    name
    for name in ("pytest", "torch", "torchvision", "monai", "jax", "h5py", "zarr")
    if importlib.util.find_spec(name) is None
]:
    print(f"Skipped: {sys.executable} has no {', '.join(absent)}; see requirements.txt")
    sys.exit(int(sys.argv[1]))

import pytest

if __name__ == "__main__":  # a spawned process imports this file too
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--show-capture=stdout", sys.argv[2]]))
