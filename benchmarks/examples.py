"""Point-in-time statistics of every event row: tfrec against the same features in vectorised pandas.

    python benchmarks/examples.py --events 10000000

Both sides start from the same numbered columns in memory and end with arrays. tfrec also works out the counters that
it stores, which pandas is spared.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from large_log import write_log

from tfrec.config import load_config
from tfrec.data.facts import collect_facts
from tfrec.data.fitting import fit_schema
from tfrec.data.log import Log
from tfrec.data.numbering import number_log
from tfrec.data.summary import find_moments
from tfrec.data.tables import read_tables
from tfrec.data.tally import Tally
from tfrec.features.fields import declare_fields
from tfrec.features.schema import Schema
from tfrec.features.statistics import MS_PER_HOUR, NEVER, Statistic

# 2 to this power still fits a float, and its inverse is as good as 0.
_EPOCH_HALF_LIVES = 900


def _decayed_sums(facts: pd.DataFrame, key: pd.Series, actions: list[str], half_life: float) -> pd.DataFrame:
    """pandas has no `ewm(times=).sum()`. A running sum of weights that grow with time does the same, and faster."""
    epoch, age = np.divmod((facts["time"] - facts["time"].iloc[0]) / half_life, _EPOCH_HALF_LIVES)
    growth = np.exp2(age)
    weighted = facts[actions].mul(growth, axis=0)
    if epoch.iloc[-1] == 0:
        return weighted.groupby(key, observed=False).cumsum().div(growth, axis=0)
    # The weights would overflow, so they start again in each epoch, which inherits the total of the one before.
    group = key.cat.codes.astype(np.int64) * (int(epoch.iloc[-1]) + 2) + epoch.astype(np.int64)
    grouped = weighted.groupby(group, sort=False)
    inherited = grouped.sum().reindex(group - 1, fill_value=0).to_numpy() * 2.0**-_EPOCH_HALF_LIVES
    return (grouped.cumsum() + inherited).div(growth, axis=0)


def with_pandas(events: pd.DataFrame, schema: Schema, statistics: list[Statistic]) -> Iterator[np.ndarray]:
    """For a log in time order in which only the last task's label comes late, and no part of a key is missing."""
    actions, late = schema.actions, schema.actions[-1]
    delayed = events["known"] > events["time"]
    at_once = events.assign(shown=1, **{late: events[late].mask(delayed, 0)})
    arrivals = events[delayed].assign(
        time=lambda rows: rows["known"].astype(np.int64), **dict.fromkeys(actions[:-1], 0)
    )
    facts = pd.concat([at_once, arrivals], ignore_index=True).sort_values("time", kind="stable")
    is_row = facts.index < len(events)
    facts = facts.reset_index(drop=True)
    for statistic in statistics:
        codes, distinct = pd.factorize(statistic.key(facts))
        key = pd.Series(pd.Categorical.from_codes(codes, pd.RangeIndex(len(distinct)), validate=False))
        sums = [_decayed_sums(facts, key, actions, hours * MS_PER_HOUR) for hours in statistic.half_life_hours]
        state = pd.concat(sums, axis=1, ignore_index=True).astype(np.float32).assign(key=codes, last=facts["time"])
        asked = pd.DataFrame({"key": codes[is_row], "as_of": events["as_of"]})
        found = pd.merge_asof(asked, state, left_on="as_of", right_on="last", by="key", allow_exact_matches=False)
        age = ((found["as_of"] - found["last"]) / 1000).fillna(NEVER)
        yield found.drop(columns=["key", "as_of", "last"]).fillna(0).assign(age=age).to_numpy(np.float32)


def _as_pandas(log: Log, schema: Schema) -> pd.DataFrame:
    rows = np.arange(log.events.height)
    columns = log.request_parts(rows) | log.item_parts(log.column("item"))
    columns |= {task.name: log.column(f"label/{task.name}") for task in schema.tasks}
    columns |= {"time": log.column("time"), "as_of": log.column("as_of")}
    return pd.DataFrame(columns | {"known": log.column(f"known/{schema.tasks[-1].name}")})


def compare(events: int) -> dict[str, Any]:
    """Each side's `_seconds` and `_cpu_seconds`. Raises if their numbers differ."""
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(write_log(Path(folder), events))
        declared = declare_fields(config)
        log, _ = number_log(read_tables(config), config, declared, None)
    schema, _ = fit_schema(log, config, declared)
    statistics = sorted(schema.statistics, key=lambda each: each.parts)

    def with_tfrec() -> Iterator[np.ndarray]:
        facts = collect_facts(log, with_test=True)
        moments = find_moments(log, config, facts, None)
        tally = Tally(log, schema, facts, moments.checkpoints, moments.end_without_test, config.features.partition_rows)
        for statistic in statistics:
            yield tally.run(statistic, keep=lambda states: None)

    sides = {"tfrec": with_tfrec(), "pandas": with_pandas(_as_pandas(log, schema), schema, statistics)}
    figures = {f"{side}_{unit}": 0.0 for side in sides for unit in ("seconds", "cpu_seconds")}
    for statistic in statistics:
        results = []
        for side, readings in sides.items():
            wall, cpu = time.perf_counter(), time.process_time()
            results.append(next(readings))
            figures[f"{side}_seconds"] += time.perf_counter() - wall
            figures[f"{side}_cpu_seconds"] += time.process_time() - cpu
        if not all(
            np.allclose(*pair, rtol=1e-5, atol=1e-8) for pair in zip(*(each.T for each in results), strict=True)
        ):
            raise AssertionError(f"tfrec and pandas disagree on the statistic {statistic.name}.")
    return {"events": log.events.height, **figures, "ratio": figures["pandas_seconds"] / figures["tfrec_seconds"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    print({name: round(value, 2) for name, value in compare(parser.parse_args().events).items()})
