"""Runs `voxfuse bench` on cases. Needs no PyTorch."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from case_lists import Case

Details = dict[str, Any]

# The options of voxfuse for each mode that is compared.
MODES = {
    "fp32": [],
    "tf32": ["--math", "tf32"],
    "fp16": ["--math", "fp16", "--type", "float16"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """What all scripts that time a list take."""

    def program(name: str) -> Path:
        if not Path(name).is_file():
            raise argparse.ArgumentTypeError(f"there is no program {name}; build it or name it")
        return Path(name).resolve()

    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument("--voxfuse", type=program, default="build/bin/voxfuse", metavar="FILE")
    parser.add_argument("--only", default="", metavar="a,b", help="names of the cases to run")


def bench(program: Path, cases: list[Case], options: list[str]) -> dict[str, Details]:
    """The `--details` of the cases that ran. Of the others, voxfuse says why on standard error."""
    with tempfile.TemporaryDirectory() as folder:
        case_list, details = Path(folder, "cases.json"), Path(folder, "details.json")
        case_list.write_text(json.dumps(cases))
        command = [str(program), "bench", str(case_list), "--details", str(details), *options]
        status = subprocess.run(command, check=False, stdout=subprocess.DEVNULL).returncode
        if status != 0:
            print(f"voxfuse bench {' '.join(options)}: status {status}", file=sys.stderr)
        return dict(json.loads(details.read_text())) if details.exists() else {}
