#!/usr/bin/env python3
"""Takes scans to labels as nnUNetv2_predict does, with voxfuse for the windows, after export.py.

nnU-Net's own code reads, crops, normalises and resamples, and undoes that for the labels.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import voxfuse as vf
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor


class Predictor(nnUNetPredictor):
    def __init__(self, model: Path, checkpoint: str, mirrors: bool, math: Any = "fp32") -> None:
        super().__init__(perform_everything_on_device=False, device=torch.device("cpu"))
        files = sorted(model.glob("fold_*/network.onnx"))
        if not files:
            raise SystemExit(f"{model} has no fold_*/network.onnx; run export.py first")
        fold = files[0].parent.name.removeprefix("fold_")
        self.initialize_from_trained_model_folder(str(model), [fold], checkpoint)
        patch = self.configuration_manager.patch_size
        axes = (self.allowed_mirroring_axes or ()) if mirrors else ()
        self.windows = vf.SlidingWindows(
            [vf.load(file, math=math) for file in files],
            [1, *patch][-3:],  # a 2D network takes one plane at a time
            mirror="".join("dhw"[-len(patch) :][axis] for axis in axes),
        )

    def predict_logits_from_preprocessed_data(self, data: torch.Tensor) -> torch.Tensor:
        (shape,) = self.windows.output_shapes(data).values()
        logits = torch.empty(shape[1:])
        self.windows.stream(data.numpy(), logits.numpy())
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder with plans.json and fold_0")
    parser.add_argument("scans", help="a folder of files such as case_0000.nii.gz")
    parser.add_argument("labels", help="the folder to write")
    parser.add_argument("--checkpoint", default="checkpoint_final.pth")
    parser.add_argument("--no-mirror", action="store_true")
    parser.add_argument("--math", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    arguments = parser.parse_args()
    Path(arguments.labels).mkdir(parents=True, exist_ok=True)
    predictor = Predictor(
        arguments.model, arguments.checkpoint, not arguments.no_mirror, arguments.math
    )
    predictor.predict_from_files_sequential(arguments.scans, arguments.labels)


if __name__ == "__main__":
    main()
