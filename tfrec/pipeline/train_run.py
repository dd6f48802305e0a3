"""A run's training step."""

import hashlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tfrec.config import Config, dump_config
from tfrec.data.prepared import Prepared
from tfrec.data.run_folder import Run
from tfrec.pipeline.cluster import UNFINISHED, Cluster
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.inheritance import INHERITED
from tfrec.pipeline.train import fit_newest, set_up, train
from tfrec.pipeline.trained import Trained, make_inputs
from tfrec.pipeline.warm_start import inherited_models
from tfrec.pipeline.workbench import Workbench


def _checkpoints(run: Run, config: Config, prepared: Prepared, cluster: Cluster) -> Path:
    """A folder for exactly this training. What any other left behind goes."""
    inherited = sorted((prepared.folder / INHERITED).glob("training.json"))
    facts = [dump_config(config), prepared.fingerprint, cluster.layout, *(file.read_text() for file in inherited)]
    folder = run.path / UNFINISHED / hashlib.sha256("\0".join(facts).encode()).hexdigest()[:16]
    for other in folder.parent.glob("*") if cluster.is_chief else ():
        if other != folder:
            shutil.rmtree(other)
    return folder


def _train_and_save(config: Config, prepared: Prepared, fitter: Fitter, models: Path, scratch: Path) -> Workbench:
    inherited = prepared.folder / INHERITED
    start = inherited_models(config, prepared, inherited, scratch) if fitter.warm else None
    bench = set_up(config, prepared, fitter, start)
    train(bench)
    bench.trained.save(models)
    if newest := prepared.newest():
        trained = Trained.load(models, config, prepared)
        same_items = not prepared.log.items["in_test_only"].any()
        inputs = bench.funnel.inputs if same_items else make_inputs(config, newest, trained.terms, with_test=True)
        checkpoints = fitter.checkpoints and fitter.checkpoints / "newest"
        once_more = replace(fitter, checkpoints=checkpoints, warm=True, validate=False, suffix=", newest rows")
        trained.save_newest(models, fit_newest(set_up(config, newest, once_more, trained, inputs)))
    return bench


def train_into(run: Run, config: Config, prepared_folder: Path, cluster: Cluster | None = None) -> Workbench:
    """Trains on this prepared log, and commits both to the run. Only a cluster's chief writes anything there."""
    cluster, prepared = cluster or Cluster(), Prepared(prepared_folder, config)
    checkpoints = _checkpoints(run, config, prepared, cluster)
    fitter = Fitter(cluster, checkpoints, warm=(prepared_folder / INHERITED).exists())
    with tempfile.TemporaryDirectory() as scratch:
        models = run.new_part("models", config) if cluster.is_chief else Path(scratch)
        bench = _train_and_save(config, prepared, fitter, models, Path(scratch))
    if cluster.is_chief:
        run.commit(config, prepared_folder, models)
        shutil.rmtree(checkpoints.parent, ignore_errors=True)
    return bench
