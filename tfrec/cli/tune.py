"""The command that searches for better settings."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tfrec.cli.runs import ConfigFile
from tfrec.cli.startup import start_tensorflow
from tfrec.errors import UserError

if TYPE_CHECKING:
    from tfrec.pipeline.tuning.tuner import Tuner


class Stage(StrEnum):
    retrieval = "retrieval"
    preranker = "preranker"
    ranker = "ranker"
    fusion = "fusion"


class Method(StrEnum):
    random = "random"
    bayesian = "bayesian"
    hyperband = "hyperband"


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _report(tuner: "Tuner") -> None:
    from tfrec.cli.summary import print_table
    from tfrec.config import dump_config
    from tfrec.data.run_folder import write_atomically
    from tfrec.pipeline.tuning.stages import describe_score

    hypermodel, trials = tuner.hypermodel, list(tuner.oracle.trials.values())
    ranked = tuner.oracle.get_best_trials(len(trials))
    if not ranked:
        raise UserError("Every trial failed, the config's own settings too. Lower its learning_rate.")
    best = ranked[0]
    config = hypermodel.config(best.hyperparameters)
    write_atomically(tuner.folder.best_config, dump_config(config))
    changes = hypermodel.space.changes(best.hyperparameters)
    rows = [(name, _shown(hypermodel.space.own[name]), _shown(value)) for name, value in changes.items()]
    scores = ("Validation score", "failed" if trials[0].score is None else trials[0].score, best.score)
    print_table("", [hypermodel.stage, "Your config", f"Best: trial {best.trial_id}"], [scores, *rows])
    typer.echo(f"The score is {describe_score(config, hypermodel.stage)}; higher is better.")
    typer.echo(f"{len(ranked)} of {len(trials)} trials succeeded.{'' if changes else ' None beat your config.'}")
    typer.echo(f"Config: {tuner.folder.best_config}")


def tune(
    config_file: ConfigFile,
    stage: Annotated[Stage, typer.Option(help="The section of the config to tune.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, or a search to resume.")],
    trials: Annotated[int, typer.Option(min=1, help="In all, with the config's own and any that DIR holds.")] = 20,
    method: Method = Method.random,
) -> None:
    """Search for settings that do better on validation, and write them as DIR/best.yaml. After a kill, it resumes."""
    from tfrec.config import load_config
    from tfrec.pipeline.tuning.folder import SearchFolder, worker_id
    from tfrec.pipeline.tuning.stages import check_tunable, config_facts

    config, worker = load_config(config_file), worker_id()
    check_tunable(config, stage, method)
    folder = SearchFolder(out)
    folder.check(config_facts(config, stage) | {"method": method})
    with folder.scratch() as scratch:
        start_tensorflow()
        from tfrec.pipeline.keras_data import Data
        from tfrec.pipeline.tuning.fusion_hypermodel import FusionHyperModel
        from tfrec.pipeline.tuning.methods import METHODS
        from tfrec.pipeline.tuning.stage_hypermodels import PrerankerHyperModel, RankerHyperModel, RetrievalHyperModel

        kinds = (RetrievalHyperModel, PrerankerHyperModel, RankerHyperModel, FusionHyperModel)
        hypermodel = next(kind for kind in kinds if kind.stage == stage)(Data(config, scratch=scratch))
        # Hyperband starts over for as long as there are trials left.
        options: dict[str, Any] = {"hyperband_iterations": None} if method == Method.hyperband else {}
        tuner = METHODS[method](hypermodel, max_trials=trials, directory=out, project_name=".", **options)
        tuner.search()
        if not worker:
            _report(tuner)
