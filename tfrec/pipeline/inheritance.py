"""What a warm start takes from the earlier run, kept beside the prepared log. No TensorFlow."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tfrec.config import Config, load_config
from tfrec.config.stages import Training
from tfrec.data.prepared import Prepared
from tfrec.errors import UserError

INHERITED = "inherited"
_FREE = {*Training.model_fields, "index", "index_recall", "candidates", "word_weight", "keep", "requests"}


def check_same_models(models: Path, config: Config) -> None:
    """How the models are trained may change, but not their shapes."""
    earlier = load_config(models / "config.yaml")
    free: Any = dict.fromkeys(config.stages, _FREE)
    for section in ("stages", "sampling", *config.stages):
        then, now = (each.model_dump(exclude=free)[section] for each in (earlier, config))
        if then != now:
            raise UserError(f"`{section}` differs from the earlier run's, whose weights would not fit. Start cold.")


def share_files(source: Path, target: Path) -> None:
    """Copies a folder whose files never change."""
    same_disk = source.stat().st_dev == target.parent.stat().st_dev
    shutil.copytree(source, target, copy_function=os.link if same_disk else shutil.copy2)


def inherit(earlier: Prepared, models: Path, prepared: Prepared) -> None:
    """Keeps the earlier models, and for each value of each vocabulary its earlier place, or -1."""
    folder = prepared.folder / INHERITED
    share_files(models, folder)
    (folder / "schema.json").write_text(earlier.schema.model_dump_json(), encoding="utf-8")
    places = {}
    for at, (name, values) in enumerate(prepared.vocabularies.items()):
        known = earlier.vocabularies[name]
        found = values.replace_strict(known, pl.int_range(len(known), eager=True), default=-1, return_dtype=pl.Int32)
        places[str(at)] = found.to_numpy()
    np.savez(folder / "places.npz", allow_pickle=False, **places)
