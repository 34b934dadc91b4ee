"""The recipe of examples/nnunet, against nnU-Net's own predictor."""

import functools
import importlib.util
import json
import subprocess

import numpy as np
import pytest
import torch
from support import ROOT, assert_close

theirs = pytest.importorskip("nnunetv2.inference.predict_from_raw_data")
sitk = pytest.importorskip("SimpleITK")

ARCHITECTURES = {
    "plain": ("unet.PlainConvUNet", "n_conv_per_stage", [8, 16, 24]),
    "residual": ("unet.ResidualEncoderUNet", "n_blocks_per_stage", [8, 16, 24]),
    "flat": ("unet.PlainConvUNet", "n_conv_per_stage", [16, 24]),
}


def example(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / f"examples/nnunet/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def plans_for(kind):
    name, depths, patch = ARCHITECTURES[kind]
    axes = len(patch)
    network = {
        "n_stages": 3,
        "features_per_stage": [4, 8, 12],
        "conv_op": f"torch.nn.Conv{axes}d",
        "kernel_sizes": [[1, 3, 3][-axes:], [3] * axes, [3] * axes],
        "strides": [[1] * axes, [1, 2, 2][-axes:], [2] * axes],
        depths: [1, 2, 1],
        "n_conv_per_stage_decoder": [1, 1],
        "conv_bias": True,
        "norm_op": f"torch.nn.InstanceNorm{axes}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    plan = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": patch,
        "spacing": [2.0, 1.0, 1.0][-axes:],
        "normalization_schemes": ["CTNormalization", "ZScoreNormalization"],
        "use_mask_for_norm": [False, False],
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.{name}",
            "arch_kwargs": network,
            "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
        },
    }
    for what, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        plan[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        plan[f"resampling_fn_{what}_kwargs"] = {"is_seg": what == "seg", "order": order}
    levels = {"mean": 40, "std": 90, "percentile_00_5": -150, "percentile_99_5": 250}
    return {
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {"0": levels, "1": levels},
        "configurations": {"own": plan},
    }


@pytest.fixture(scope="module", params=ARCHITECTURES)
def trained(request, tmp_path_factory):
    """A folder as training leaves it, with two folds of random weights, and their exports."""
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    folder, plans = tmp_path_factory.mktemp("model"), plans_for(request.param)
    dataset = {
        "channel_names": {"0": "CT", "1": "PET"},
        "labels": {"background": 0, "one": 1, "two": 2},
        "file_ending": ".nii.gz",
    }
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    plan = plans["configurations"]["own"]
    torch.manual_seed(1)
    for fold in (folder / "fold_0", folder / "fold_1"):
        network = get_network_from_plans(*plan["architecture"].values(), 2, 3, False, False)
        checkpoint = {
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": "own"},
            "inference_allowed_mirroring_axes": tuple(range(len(plan["patch_size"]))),
            "network_weights": network.state_dict(),
        }
        fold.mkdir()
        torch.save(checkpoint, fold / "checkpoint_final.pth")
        example("export").export(fold / "checkpoint_final.pth")
    return folder


def their_predictor(folder, monkeypatch, mirrors):
    """With its sums in float32."""
    gaussian = functools.partial(theirs.compute_gaussian, dtype=torch.float32)
    gaussian.cache_clear = theirs.compute_gaussian.cache_clear
    monkeypatch.setattr(theirs, "compute_gaussian", gaussian)
    monkeypatch.setattr(torch, "half", torch.float32)
    predictor = theirs.nnUNetPredictor(use_mirroring=mirrors, device=torch.device("cpu"))
    predictor.initialize_from_trained_model_folder(str(folder), [0, 1])
    return predictor


def test_scores_are_nnunets(trained, monkeypatch):
    predictor = their_predictor(trained, monkeypatch, mirrors=True)
    ours = example("predict").Predictor(trained, "checkpoint_final.pth", mirrors=True)
    for shape in ((2, 11, 19, 37), (2, 5, 13, 25)):
        x = torch.randn(shape)
        expected = predictor.predict_logits_from_preprocessed_data(x)
        assert_close(ours.predict_logits_from_preprocessed_data(x), expected)


def test_the_command_line_gives_them_too(trained, monkeypatch, tmp_path):
    x = torch.randn(2, 13, 21, 29)
    predictor = their_predictor(trained, monkeypatch, mirrors=False)
    command = ["voxfuse", "run", *sorted(trained.glob("*/*.onnx")), "-o", tmp_path / "y.nii"]
    for number, channel in enumerate(x):
        sitk.WriteImage(sitk.GetImageFromArray(channel.numpy()), tmp_path / f"{number}.nii.gz")
        command += ["--input", tmp_path / f"{number}.nii.gz"]
    patch = predictor.configuration_manager.patch_size
    subprocess.run(command + ["--window", "1,16,24"] * (len(patch) == 2), check=True)
    scores = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "y.nii"))
    assert_close(scores, predictor.predict_logits_from_preprocessed_data(x))


def test_a_scan_is_normalised_resampled_and_labelled(trained, monkeypatch, tmp_path):
    scans, labels = tmp_path / "scans", {}
    scans.mkdir()
    for number in range(2):
        image = sitk.GetImageFromArray((200 * torch.randn(9, 25, 22)).short().numpy())
        image.SetSpacing((1.3, 0.8, 2.5))
        image.SetOrigin((-7, 3, 11))
        sitk.WriteImage(image, scans / f"case_000{number}.nii.gz")
    for name, predictor in {
        "ours": example("predict").Predictor(trained, "checkpoint_final.pth", mirrors=False),
        "theirs": their_predictor(trained, monkeypatch, mirrors=False),
    }.items():
        (tmp_path / name).mkdir()
        predictor.predict_from_files_sequential(str(scans), str(tmp_path / name))
        labels[name] = sitk.ReadImage(tmp_path / name / "case.nii.gz")
    assert labels["ours"].GetSpacing() == pytest.approx(image.GetSpacing())
    ours, expected = map(sitk.GetArrayFromImage, labels.values())
    assert len(np.unique(expected)) > 1
    assert (ours != expected).mean() < 1e-3
