"""Trains and exports a feed of a million items, and leaves its learned vectors for the other benchmarks."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import yaml

from tfrec.quiet import import_tensorflow

sys.path.append(str(Path(__file__).parents[1]))
EVENTS, QUERIES, DIM = 1_500_000, 500, 64


def main(work: Path, items: int) -> None:
    import_tensorflow()
    from large_log import write_log

    from tfrec.config import parse_config
    from tfrec.data.log import TEST
    from tfrec.data.requests import sample_requests
    from tfrec.data.run_folder import Run
    from tfrec.pipeline.examples import traced
    from tfrec.pipeline.loaded_run import LoadedRun
    from tfrec.pipeline.prepare import prepare_into
    from tfrec.pipeline.train_run import train_into

    file = write_log(work / "million", EVENTS, items=items)
    settings = yaml.safe_load(file.read_text(encoding="utf-8"))
    # The stock funnel reads no text, so neither does this. One epoch gives the same graph as ten.
    del settings["events"]["query"], settings["items"]["title"]
    settings |= {"retrieval": {"dim": DIM, "epochs": 1}, "ranker": {"epochs": 1}, "export": {"fit_newest": False}}
    config = parse_config(settings, file)
    with Run.open(work / "million/run", create=True) as folder:
        run = LoadedRun(folder, bench=train_into(folder, config, prepare_into(folder, config)))
        rows = sample_requests(run.prepared.log, TEST, QUERIES, 0).rows
        np.save(work / "vectors.npy", run.funnel.retriever.vectors.numpy()[1:])
        np.save(
            work / "queries.npy", traced(lambda state: run.funnel.request(state)["vector"])(run.examples.state(rows))
        )
        users = run.prepared.log.users["id"][run.prepared.log.column("user")[rows]]
        (work / "users.json").write_text(json.dumps(users.to_list()))
        print(json.dumps({"version": str(run.export(force=True)), "recall": run.index.recall}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    arguments = parser.parse_args()
    main(arguments.work, arguments.items)
