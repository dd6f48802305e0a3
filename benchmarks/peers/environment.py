"""Installs the peers in a folder of their own, and runs scripts in processes that alone see that folder."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).parent
REQUIREMENTS = SCRIPTS / "requirements.txt"


def install(peers_folder: Path) -> None:
    """Does nothing if the folder already holds the pinned versions."""
    pins = REQUIREMENTS.read_text(encoding="utf-8")
    receipt = peers_folder / "installed-requirements.txt"
    if receipt.exists() and receipt.read_text(encoding="utf-8") == pins:
        return
    # Without dependencies, so that DeepCTR runs on the same TensorFlow as the product.
    options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", str(peers_folder)]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "-r", str(REQUIREMENTS)], check=True)
    receipt.write_text(pins, encoding="utf-8")


def run_script(script: Path, work_folder: Path, peers_folder: Path, *arguments: object) -> dict[str, Any]:
    """Runs `SCRIPT WORK_FOLDER ARGUMENTS...` and returns the JSON on the last line that it prints."""
    command = [sys.executable, str(script), str(work_folder), *map(str, arguments)]
    paths = os.pathsep.join(filter(None, [str(SCRIPTS), str(peers_folder), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": paths, "TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{script} exited with {done.returncode}:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])
