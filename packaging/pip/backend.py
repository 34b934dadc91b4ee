"""scikit-build-core, after the set-up of scripts/run.sh: CMake itself downloads nothing."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scikit_build_core import build

Settings = dict[str, Any] | None


def _prepared(hook: Callable[..., str]) -> Callable[..., str]:
    def build_prepared(
        wheel_directory: str,
        config_settings: Settings = None,
        metadata_directory: str | None = None,
    ) -> str:
        with tempfile.TemporaryDirectory() as temporary:
            settings = {"build-dir": temporary, **(config_settings or {})}
            folder = Path(settings["build-dir"]).resolve()
            command = ["bash", str(Path(__file__).with_name("prepare.sh")), sys.executable]
            # The pip that downloads Kokkos must not take this back end's path for its own.
            of_hooks = "_PYPROJECT_HOOKS_", "PEP517_"
            kept = {key: value for key, value in os.environ.items() if not key.startswith(of_hooks)}
            done = subprocess.run(command, env={**kept, "VOXFUSE_BUILD_DIR": str(folder)})
            if done.returncode != 0:
                sys.exit(done.returncode)
            settings["cmake.define.Kokkos_DIR"] = (folder / "kokkos.txt").read_text().split("\n")[0]
            return hook(wheel_directory, settings, metadata_directory)

    return build_prepared


build_wheel = _prepared(build.build_wheel)
build_editable = _prepared(build.build_editable)


def __getattr__(hook: str) -> Any:
    return getattr(build, hook)
