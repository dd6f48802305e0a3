"""Tunes a ranker twice: with tfrec's hypermodel, and with a `build(hp)` of your own.

python training/tune.py CONFIG FOLDER [TRIALS]
"""

import sys
from pathlib import Path
from typing import Any

import tfrec
from tfrec.config import dump_config


def main(config: str, folder: str, trials: str = "10") -> None:
    data = tfrec.Data(config)

    # The default recipe and space, with one range widened and one setting added. The first trial is the config's own.
    hypermodel = tfrec.RankerHyperModel(data, space={"dropout": (0.0, 0.5), "tower": [[16], [64]]})
    tuner = tfrec.BayesianOptimization(hypermodel, max_trials=int(trials), directory=folder, project_name="recipe")
    tuner.search()
    tuner.results_summary(1)
    [best] = tuner.get_best_hyperparameters()
    Path(folder, "best.yaml").write_text(dump_config(hypermodel.config(best)), encoding="utf-8")

    # Plain Keras, as with keras-tuner's own tuners.
    def build(hp: Any) -> tfrec.MMoE:
        model = data.model(tfrec.MMoE, experts=hp.Int("experts", 2, 8))
        model.compile()
        return model

    own = tfrec.RandomSearch(build, "val_loss", max_trials=int(trials), directory=folder, project_name="own", data=data)
    # Batches depend on the kind of model and its batch size, which all these trials share.
    like = data.model(tfrec.MMoE)
    valid = data.batches(like, "valid")
    own.search(data.batches(like), validation_data=valid, epochs=2, verbose=0)
    [model] = own.get_best_models()
    print(model.evaluate(valid, return_dict=True, verbose=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
