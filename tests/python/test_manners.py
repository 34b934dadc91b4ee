"""Threads, forks, signals and the exit, each in a process of its own."""

import ctypes
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import voxfuse as vf
from support import MODELS

PRELUDE = f"""
import os, signal, sys, threading, time
import numpy as np, voxfuse as vf
x, weight = np.ones((1, 8, 24, 24, 24), "f4"), np.ones((8, 8, 3, 3, 3), "f4")
model = vf.load({str(MODELS / "unet.script_13_open.onnx")!r})
scan, target = np.ones((64, 64, 64), "f4"), np.zeros((2, 64, 64, 64), "f4")
def is_right(scale=1):
    return bool(np.allclose(vf.conv3d(x * scale, weight), 216 * scale))
"""

cpu_build = pytest.mark.skipif(vf.default_device() != "cpu", reason="needs a build without a GPU")


def run(script):
    """It must end with status 0, and print "ok" and nothing else."""
    environment = {**os.environ, "OMP_NUM_THREADS": "3", "PYTHONWARNINGS": "ignore"}
    environment.pop("OMP_PROC_BIND", None)
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")


def test_models_need_no_pytorch():
    run("""
        assert model(scan).shape == (1, 2, 64, 64, 64)
        assert not {"torch", "jax", "onnx", "h5py"} & sys.modules.keys()
        print("ok")
    """)


def test_threads_share_plans():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(is_right, range(1, 60)))
        assert is_right() and vf.cache_info().misses == 1
        print("ok")
    """)


def test_the_gil_is_released():
    run("""
        large, seen, go = np.ones((1, 8, 96, 96, 96), "f4"), [], threading.Event()
        vf.conv3d(large, weight)
        sys.setswitchinterval(1000)
        main = threading.main_thread().ident
        def watch():
            while not go.is_set():
                frame = sys._current_frames()[main]
                seen.append((frame.f_code.co_filename, frame.f_lineno))
                time.sleep(1e-4)
        (thread := threading.Thread(target=watch)).start()
        for _ in range(20):
            vf.conv3d(large, weight)
        go.set()
        import linecache
        assert any(".execute(" in linecache.getline(*place) for place in seen)
        print("ok")
    """)


@cpu_build
@pytest.mark.parametrize("before", ["pass", "is_right()"])
def test_fork_in_a_data_loader(before):
    run(f"""
        import multiprocessing, torch
        torch.ones(1000, 1000).sum()
        {before}
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return is_right(index + 1)
        loader = torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context="fork")
        assert all(loader)
        with multiprocessing.get_context("fork").Pool(2) as pool:  # which keeps its threads
            assert all(pool.map(is_right, range(1, 5)))
        assert is_right()
        print("ok")
    """)


@cpu_build
def test_fork_while_another_thread_computes():
    run("""
        def work():
            while is_right(): pass
        threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                sys.exit(0 if is_right(2) else 1)
            assert os.waitpid(child, 0)[1] == 0
        print("ok")
    """)


@pytest.mark.parametrize(
    "work", ["is_right()", "model.stream(scan, target, memory=2e6, progress=False)"]
)
def test_exit_while_a_daemon_thread_computes(work):
    run(f"""
        def work():
            while True: {work}
        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
        print("ok")
    """)


def test_ctrl_c_stops_a_streamed_run():
    run("""
        class Interrupting:
            reads = 0
            def __getitem__(self, index):
                self.reads += 1
                if self.reads == 2:
                    os.kill(os.getpid(), signal.SIGINT)
                return scan[index]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        scan, target = np.ones((96,) * 3, "f4"), np.zeros((2, 96, 96, 96), "f4")
        source = Interrupting()
        source.shape = scan.shape
        try:
            model.stream(source, target, memory=2e6, progress=False)
        except KeyboardInterrupt:
            stopped = source.reads
            model.stream(source, target, memory=2e6, progress=False)
            assert stopped < 5 < source.reads - stopped, (stopped, source.reads)
            print("ok")
    """)


@pytest.mark.skipif(not vf._core.has_openmp, reason="this build has no OpenMP")
@cpu_build
def test_threads_are_pytorchs():
    run("""
        def count(): return len(os.listdir("/proc/self/task"))
        import torch
        torch.set_num_threads(1)
        alone = count()
        assert is_right() and count() == alone and torch.get_num_threads() == 1
        torch.set_num_threads(4)
        before = count()
        assert is_right() and count() == before + 3
        torch.ones(1000, 1000).sum()
        assert count() == before + 3 and torch.get_num_threads() == 4
        print("ok")
    """)


class OnAGpu:
    """A NumPy array whose DLPack capsule says that it is on a CUDA device."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = (
            ctypes.c_void_p,
            [ctypes.py_object, ctypes.c_char_p],
        )
        ctypes.c_int.from_address(pointer_of(capsule, b"dltensor") + 8).value = 2
        return capsule


@cpu_build
def test_a_cuda_array_gets_told_how_to_build(monkeypatch):
    library = vf._arrays.CuPy()
    monkeypatch.setattr(library, "stream", lambda x: (0, None))
    monkeypatch.setitem(vf._arrays._libraries, OnAGpu, library)
    x = OnAGpu(np.ones((1, 1, 2, 2, 2), "f4"))
    x.strides = x.array.strides
    with pytest.raises(vf.Error, match=r"built without CUDA.*Kokkos_ROOT=\S+ pip install"):
        vf.conv3d(x, np.ones((1, 1, 1, 1, 1)))
