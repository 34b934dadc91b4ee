"""Each library's arrays, the cache, and weights that change."""

import gc
import tracemalloc

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from support import as_float64, assert_close, misses, needs_gpu
from voxfuse._torch.arrays import Watch


def exact(x, weight):
    return F.conv3d(*(torch.tensor(as_float64(it).copy()) for it in (x, weight)))


def draw(*shape):
    return torch.randn(shape).numpy()


def read_only(x):
    x.flags.writeable = False
    return x


VIEWS = {
    "channels_last": lambda: draw(2, 20, 21, 22, 8).transpose(0, 4, 1, 2, 3),
    "ghosted": lambda: draw(2, 8, 24, 25, 26)[..., 2:-2, 2:-2, 2:-2],
    "every_other": lambda: draw(2, 16, 20, 21, 44)[:, ::2, ..., ::2],
    "broadcast": lambda: np.broadcast_to(draw(1, 8, 1, 21, 22), (2, 8, 20, 21, 22)),
    "read_only": lambda: read_only(draw(2, 8, 20, 21, 22)),
}
COPIED = {
    "fortran": lambda: np.asfortranarray(draw(2, 8, 20, 21, 22)),
    "reversed": lambda: draw(2, 8, 5, 6, 7)[:, :, ::-1],
    "big_endian": lambda: draw(2, 8, 5, 6, 7).astype(">f4"),
    "misaligned": lambda: np.frombuffer(b"0" + draw(8, 3, 3, 3).tobytes(), "f4", offset=1).reshape(
        1, 8, 3, 3, 3
    ),
}


@pytest.mark.parametrize("name", [*VIEWS, *COPIED])
def test_numpy_in_any_strides(name):
    x, weight = (VIEWS | COPIED)[name](), draw(3, 3, 3, 8, 2).transpose(4, 3, 0, 1, 2)
    y = vf.conv3d(x, weight)
    assert (type(y), y.dtype) == (np.ndarray, np.float32)
    assert_close(y, exact(x, weight))
    assert (y.strides[1] == 4) == (name in ("channels_last", "misaligned"))
    if name in VIEWS:
        tracemalloc.start()
        vf.conv3d(x, weight)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert y.nbytes <= peak < y.nbytes + x.size


def test_missing_values_are_nan():
    x = np.ma.masked_equal(np.arange(8, dtype="f4").reshape(1, 2, 2, 2), 3)
    assert_close(vf.conv3d(x, np.ones((1, 1, 1, 1, 1))), x.filled(np.nan))


def test_pytorch_keeps_its_memory_format(device):
    x = torch.randn(2, 4, 5, 6, 7, device=device).contiguous(memory_format=torch.channels_last_3d)
    weight = draw(3, 4, 3, 3, 3)
    y = vf.conv3d(x, weight)
    assert y.is_contiguous(memory_format=torch.channels_last_3d)
    assert_close(y, exact(x, weight))


def test_a_lazily_negated_tensor():
    x, weight = torch.randn(1, 2, 3, 3, 3, dtype=torch.cfloat).conj().imag, draw(1, 2, 1, 1, 1)
    assert_close(vf.conv3d(x, weight), exact(x.resolve_neg(), weight))


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_jax(dtype, bound):
    x, weight = (jax.numpy.asarray(draw(*it), dtype) for it in ((1, 2, 5, 6, 7), (3, 2, 3, 3, 3)))
    results = [vf.conv3d(x, weight * scale) for scale in (1, 2, 4)]
    assert all(isinstance(y, jax.Array) and y.dtype == dtype for y in results)
    assert_close(results, [exact(x, weight) * scale for scale in (1, 2, 4)], bound)
    sums = [vf.conv3d(x * scale, weight, tail=vf.Tail().max("ncdhw")) for scale in (1, 2)]
    assert_close(sums, [exact(x, weight).max() * scale for scale in (1, 2)], bound)
    assert jax.numpy.zeros((), dtype) == 0
    with pytest.raises(TypeError, match=r"within jax\.jit"):
        jax.jit(vf.conv3d)(x, weight)


@needs_gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x, weight = cupy.asarray(draw(1, 2, 5, 6, 14))[..., ::2], cupy.asarray(draw(3, 2, 3, 3, 3))
        for _ in range(2):
            weight *= 2
            y = vf.conv3d(x, weight, tail=vf.Tail().subtract_mean("dhw"))
            assert isinstance(y, cupy.ndarray)
            expected = exact(x, weight)
            assert_close(y, expected - expected.mean((2, 3, 4), True))


@needs_gpu
def test_a_call_joins_the_current_stream_and_does_not_wait():
    x, weight = torch.zeros(1, 8, 16, 16, 16).cuda(), torch.randn(8, 8, 3, 3, 3).cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        vf.conv3d(x, weight, tail=vf.Tail().softmax("dhw"))
        torch.cuda._sleep(2_000_000_000)
        x.normal_()
        y = vf.conv3d(x, weight, tail=vf.Tail().softmax("dhw"))
        assert not stream.query()
        assert_close(y.flatten(2), exact(x, weight).flatten(2).softmax(2), 1e-4)


CHANGES = {
    "in_place": lambda it: it.mul_(2),
    "through_data": lambda it: it.data.mul_(2),
    "one_element": lambda it: it.view(-1)[-1:].add_(1),
    "new_storage": lambda it: setattr(it, "data", it * 2),
    "as_optimisers_do": lambda it: torch._foreach_mul_([it.data], 2),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_changed_weights_are_never_stale(change, mode, device):
    with mode():
        shapes = (1, 2, 4, 4, 4), (3, 2, 3, 3, 3), (3,), (3, 1, 1, 1), (1, 3, 2, 2, 2)
        x, weight, bias, scale, skip = tensors = [torch.randn(it, device=device) for it in shapes]
        tail = vf.Tail().multiply(scale).add(skip)
        for changed in (x, *tensors):
            change(changed)
            expected = F.conv3d(x.double(), weight.double(), bias.double()) * scale + skip
            assert_close(vf.conv3d(x, weight, bias, tail=tail), expected)


def test_numpy_changes_pytorchs_weight():
    x, weight = draw(1, 70, 4, 4, 4), draw(70, 70, 3, 3, 3)  # several threads compare it
    shared = torch.from_numpy(weight)
    vf.conv3d(x, shared)
    before = misses()
    weight[-1, -1, -1, -1, -1] += 1
    assert_close(vf.conv3d(x, shared), exact(x, weight))
    assert misses() == before


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_watch_for_gpus_sees_changes(change, device):
    watch, weight = Watch(), torch.randn(4, 3, device=device)
    address = weight.data_ptr()
    first, row = watch.array(weight), watch.array(weight[1])
    assert (weight * 2).sum().isfinite()
    assert watch.array(weight) is first
    assert watch.array(weight[1]) is row
    assert (first.address, row.address) == (address, address + 12)
    change(weight)
    assert watch.array(weight[1]) is not row
    assert watch.array(weight) is not first
    assert watch.array(weight).address == weight.data_ptr()
    del weight
    assert not watch._views


def test_plans_are_cached_within_a_bound():
    weights = [draw(2, 2, 3, 3, 3) for _ in range(3)]
    before = misses()
    for weight in weights * 3:
        x = draw(1, 2, 4, 4, 4)
        assert_close(vf.conv3d(x, weight), exact(x, weight))
    assert misses() == before + 3

    vf.set_cache_limit(entries=4)
    for extent in range(5, 12):
        vf.conv3d(x, weights[0])
        vf.conv3d(draw(1, 2, 4, 4, extent), weights[0])
    assert vf.cache_info()[::2] == (4, before + 10)  # the one in use has stayed

    vf.set_cache_limit(bytes=vf.cache_info().bytes // 2)
    assert 0 < vf.cache_info().entries < 4
    vf.clear_cache()
    assert vf.cache_info()[:2] == (0, 0)


def test_the_cache_keeps_no_array_alive():
    x, weight = torch.ones(1, 2, 4, 4, 4), torch.ones(2, 2, 1, 1, 1)
    y = vf.conv3d(x, weight, tail=vf.Tail().add(x))
    storages = [
        torch.multiprocessing.reductions.StorageWeakRef(it.untyped_storage())
        for it in (x, weight, y)
    ]
    del x, weight, y
    gc.collect()
    assert all(storage.expired() for storage in storages)
