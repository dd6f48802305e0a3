"""Replays a run's log through its feature store, and compares what the store gives with the training examples.

    python benchmarks/live_replay.py RUN [--url redis://127.0.0.1:6379] [--requests 5000] [--predictions 300]

Every event is recorded, in time order. Before a sampled request's rows are recorded, its statistics and history are
read and compared. `--predictions` needs a trained and exported run; otherwise RUN may also be a config.
The store is a temporary one, or under a temporary name at `--url`.
"""

import argparse
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tfrec.config import Config, load_config
from tfrec.config.store import Store
from tfrec.data.history import latest_first
from tfrec.data.prepared import Prepared
from tfrec.data.run_folder import Run
from tfrec.features.schema import HISTORY_KEPT
from tfrec.online.store import FeatureStore
from tfrec.online.store.feature_store import RequestState
from tfrec.pipeline.prepare import prepare_into
from tfrec.quiet import import_tensorflow

BATCH = 5000


def arrivals(prepared: Prepared, config: Config) -> tuple[pl.DataFrame, np.ndarray]:
    """The log as it would have arrived, and when: a row whose label came late is sent without it, then again."""
    events = prepared.log.events
    late = [name for name in config.tasks if f"known/{name}" in events]
    sent = pl.concat(
        events.with_row_index("row").select("row", at=column).drop_nulls()
        for column in ("time", *(f"known/{name}" for name in late))
    )
    sent = sent.unique().sort("at", "row")
    rows = sent["row"].to_numpy()
    frame = prepared.source(rows).with_columns(event_id=sent["row"])
    for name in late:
        known = (events[f"known/{name}"][rows] <= sent["at"]).fill_null(True)
        columns = {config.tasks[name].column, config.tasks[name].known_at}
        frame = frame.with_columns(pl.when(known).then(pl.col(str(each))).alias(str(each)) for each in columns)
    return frame, sent["at"].to_numpy()


def replay(store: FeatureStore, prepared: Prepared, requests: int) -> Iterator[tuple[np.ndarray, RequestState]]:
    """Each sampled request's rows and state, while the store holds just what came before it."""
    log, (frame, arrived), done = prepared.log, arrivals(prepared, store.config), 0
    groups = (
        log.events.with_row_index("row")
        .group_by("as_of", "user", "query", "scene")
        .agg("row")
        .sort(pl.col("row").list.min())
    )
    store.load(events=False)
    for as_of, user, query, scene, rows in groups.sample(min(requests, groups.height), seed=0).sort("as_of").rows():
        end = int(np.searchsorted(arrived, as_of))
        for start in range(done, end, BATCH):
            store.record(frame[start : min(start + BATCH, end)])
        done = end
        asked = log.users["id"][user] or "", log.queries["id"][query] or "", log.scenes["id"][scene]
        yield np.array(rows), store.read_request(*asked, time=as_of)
    store.record(frame[done:])


def shown_items(prepared: Prepared, rows: np.ndarray) -> list[str]:
    return prepared.log.items["id"][prepared.log.column("item")[rows]].to_list()


def differences(store: FeatureStore, prepared: Prepared, rows: np.ndarray, state: RequestState) -> tuple[float, bool]:
    """The largest relative error of a reading, and whether the history differs."""
    log, history = prepared.log, prepared.replay(with_test=True).history
    live = np.column_stack(
        [np.tile(state.readings, (len(rows), 1)), store.read_items(state, shown_items(prepared, rows))]
    )
    trained = np.column_stack([prepared.request_statistics[rows], prepared.candidate_statistics[rows]])
    last, count = history.span(log.column("user")[rows[:1]], np.array([state.time]))
    expected = [
        [
            history.times[at],
            log.items["id"][int(history.items[at])],
            history.tasks[at],
            log.queries["id"][int(history.queries[at])] or "",
        ]
        for at in latest_first(last, count, HISTORY_KEPT)[0]
        if at
    ]
    return float((np.abs(live - trained) / np.maximum(np.abs(trained), 1)).max()), state.history != expected


def served_probabilities(
    store: FeatureStore, prepared: Prepared, model: Any, rows: np.ndarray, state: RequestState
) -> pl.DataFrame:
    """`row` and `p_<task>`, for those of a request's rows whose item retrieval finds."""
    from tfrec.online.live_request import LiveRequest
    from tfrec.online.requests import recommend_inputs

    first, shown = prepared.log.events.row(int(rows[0]), named=True), shown_items(prepared, rows)
    scene = {name: first[f"scene/{name}"] for name in store.config.events.features}
    query = prepared.log.queries["id"][first["query"]] or ""
    inputs = recommend_inputs(state.user, query, 100, time=state.time, scene=scene, exclude_seen=False)
    served = LiveRequest(store, model, inputs | {"include_unavailable": [True]}).live(shown)
    columns = {f"p_{task}": pl.Series(values, dtype=pl.Float64) for task, values in served.probabilities.items()}
    return pl.DataFrame({"row": rows[[shown.index(item) for item in served.item_ids]], **columns})


def largest_prediction_error(run: Run, served: pl.DataFrame) -> float:
    """Against what `tfrec predict` gives."""
    from tfrec.pipeline.loaded_run import LoadedRun
    from tfrec.pipeline.predict import predictions

    loaded = LoadedRun(run)
    trained = predictions(loaded.funnel, loaded.examples, served["row"].to_numpy())
    return float(np.abs(served.select(trained.columns).to_numpy() - trained.to_numpy()).max())


@contextmanager
def scratch_store(path: Path, url: str | None) -> Iterator[FeatureStore]:
    """`path` is a run or a config."""
    with tempfile.TemporaryDirectory() as scratch:
        if path.is_dir():
            config = Run(path).config()
            prepared = Run(path).part("prepared", config)
        else:
            config = load_config(path)
            with Run.open(Path(scratch), create=True) as run:
                run.commit(config, prepared := prepare_into(run, config), None)
        config = config.model_copy(update={"name": f"benchmark-{uuid.uuid4().hex}", "store": Store(url=url)})
        store = FeatureStore(Path(scratch), config, prepared)
        try:
            yield store
        finally:
            store.backend.write(lambda each: [each.clear(table) for table in ("state", "journal", "people")])
            store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--url")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--predictions", type=int, default=0, help="how many of the requests are also scored")
    options = parser.parse_args()
    with scratch_store(options.run, options.url) as store:
        prepared, started = Prepared(store.prepared, store.config), time.process_time()
        if options.predictions:
            import_tensorflow()
            from tfrec.online.models import LocalModels

            run = Run(options.run)
            models = LocalModels(run.serving_base(run.config()), "model")
        found, served, compared = [], [], 0
        for number, (rows, state) in enumerate(replay(store, prepared, options.requests)):
            found.append(differences(store, prepared, rows, state))
            compared += len(rows)
            if options.predictions and number % max(options.requests // options.predictions, 1) == 0:
                with models.pinned(None) as model:
                    served.append(served_probabilities(store, prepared, model, rows, state))
    print(f"Recorded {prepared.log.events.height:,} events and compared {compared:,} rows of {len(found):,} requests.")
    print(f"Largest relative error of a reading: {max(error for error, _ in found):.1e}")
    print(f"Requests whose history differs: {sum(differs for _, differs in found)}")
    if served:
        scored = pl.concat(served)
        print(f"Largest error of a probability, in {scored.height:,} rows: {largest_prediction_error(run, scored):.1e}")
    print(f"CPU time: {time.process_time() - started:.0f} s")


if __name__ == "__main__":
    main()
