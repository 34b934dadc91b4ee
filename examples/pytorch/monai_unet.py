"""A MONAI network through torch.compile, within MONAI's own sliding windows."""

import time

import torch
import voxfuse as vf
from monai.inferers import sliding_window_inference
from monai.networks.nets import SegResNet

if __name__ == "__main__":
    device = vf.default_device()
    model = SegResNet(3, init_filters=16, in_channels=1, out_channels=3).eval().to(device)
    fast = torch.compile(model, backend="voxfuse")

    scan, window = torch.rand(1, 1, 48, 48, 40, device=device), (32, 32, 32)
    results = []
    with torch.no_grad():
        print(vf.explain(model, scan[..., :32, :32, :32]))
        for name, network in (("PyTorch", model), ("voxfuse", fast)):
            sliding_window_inference(scan, window, 1, network)  # the first call plans
            start = time.perf_counter()
            results.append(sliding_window_inference(scan, window, 1, network).cpu())
            print(f"{name}: {time.perf_counter() - start:.3f} s")
    difference = (results[1] - results[0]).abs().max() / results[0].abs().max()
    print(f"{difference:.1e} from PyTorch's float32")
