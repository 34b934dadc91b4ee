#!/usr/bin/env python3
"""Writes network.onnx into each fold of a trained nnU-Net, with the patch as its fixed extents."""

import argparse
from pathlib import Path

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels


def export(checkpoint: Path) -> Path:
    fold = checkpoint.parent
    trained = nnUNetPredictor(perform_everything_on_device=False, device=torch.device("cpu"))
    trained.initialize_from_trained_model_folder(
        str(fold.parent), fold.name.removeprefix("fold_").split(), checkpoint.name
    )
    plan = trained.configuration_manager
    channels = determine_num_input_channels(trained.plans_manager, plan, trained.dataset_json)
    torch.onnx.export(
        trained.network.eval(),
        (torch.zeros(1, channels, *plan.patch_size),),
        fold / "network.onnx",
        input_names=["image"],
        output_names=["logits"],
        verbose=False,
    )
    return fold / "network.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder with plans.json and fold_0")
    parser.add_argument("--checkpoint", default="checkpoint_final.pth")
    arguments = parser.parse_args()
    checkpoints = sorted(arguments.model.glob(f"fold_*/{arguments.checkpoint}"))
    if not checkpoints:
        parser.error(f"{arguments.model} has no fold_*/{arguments.checkpoint}")
    for checkpoint in checkpoints:
        print("wrote", export(checkpoint))


if __name__ == "__main__":
    main()
