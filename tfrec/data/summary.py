"""What a prepared folder says about itself: its settings, and the moments that matter in its log."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from tfrec.config import Config
from tfrec.data.facts import Facts
from tfrec.data.log import PAST, TEST, TRAIN, VALID, Log
from tfrec.data.states import Checkpoint
from tfrec.features.statistics import MS_PER_DAY, MS_PER_HOUR

# Labels that take longer than this share of the others are not waited for.
_DELAY_QUANTILE = 0.95
_WHERE_AND_HOW_STORED = {"path", "format", "encoding", "separator", "quoted", "columns", "rename"}


class Moments(BaseModel):
    """With `newest_until`, there are held-out rows that began before it and whose labels are complete."""

    split_by_time: bool
    newest_until: int | None
    fitted_until: int | None
    end_with_test: int
    end_without_test: int
    # Up to this time, test rows make no difference to the state.
    same_until: int
    checkpoints: list[Checkpoint]


class Summary(BaseModel):
    """`counted` has digests of what the counters at `fitted_until` were made from; `files`, of the tables."""

    settings: dict[str, Any]
    audience: list[str]
    moments: Moments
    counted: dict[str, int]
    files: dict[str, str]


def data_settings(config: Config) -> dict[str, Any]:
    """The settings that give a prepared log its meaning."""
    free = dict.fromkeys(("events", "items", "users"), _WHERE_AND_HOW_STORED | {"deleted"})
    free |= {"features": {"cross_cap", "partition_rows"}, "tasks": set()}
    return config.model_dump(mode="json", include=set(free), exclude=free)


def _label_delay(log: Log, config: Config) -> int:
    """How long after an impression a label may still arrive."""
    delays = [0.0]
    for name, task in config.tasks.items():
        if task.column == config.events.type:
            delays.append((task.window_hours or config.events.window_hours) * MS_PER_HOUR)
        elif task.known_at:
            delays.append((log.events[f"known/{name}"] - log.events["time"]).quantile(_DELAY_QUANTILE) or 0)
    return round(max(delays))


def find_moments(log: Log, config: Config, facts: Facts, since: int | None) -> Moments:
    """`facts` include the test rows', and `since` is where a warm start begins."""
    time, as_of, split = (log.column(name) for name in ("time", "as_of", "split"))
    by_time = bool(config.events.time and not config.events.split and np.ptp(as_of[split != PAST]))
    complete = as_of[log.within((VALID, TEST)) & (as_of <= time.max() - _label_delay(log, config))]
    newest_until = int(complete.max()) + 1 if by_time and config.export.fit_newest and len(complete) else None
    fitted_until = int(as_of[split == TRAIN].max()) + 1 if newest_until is None else newest_until
    end_without_test, valid_start = int(time[split != TEST].max()) + 1, int(as_of[split == VALID].min())
    # Lists for validation are also read as of the start of their day, which is what a daily export serves.
    without_test = {valid_start // MS_PER_DAY * MS_PER_DAY, valid_start, end_without_test}
    with_test, in_test = {fitted_until}, split == TEST
    if in_test.any():
        with_test.add(int(as_of[in_test].min()))
    if since is not None:
        without_test.add(since)
    checkpoints = [Checkpoint(each, False) for each in without_test] + [Checkpoint(each, True) for each in with_test]
    return Moments(
        split_by_time=by_time,
        newest_until=newest_until,
        fitted_until=fitted_until if config.events.time else None,
        end_with_test=int(facts.time[-1]) + 1,
        end_without_test=end_without_test,
        same_until=int(time[in_test].min(initial=end_without_test)),
        checkpoints=sorted(each for each in checkpoints if since is None or each.time >= since),
    )
