"""A small random log with all the awkward cases, and what the slow and obvious method makes of it."""

import numpy as np
import polars as pl

from tfrec.data.history import latest_first
from tfrec.data.log import TEST
from tfrec.features.statistics import OWNER_STRIDE

START, MINUTE, HOUR = 1_700_000_000_000, 60_000, 3_600_000
ITEMS = {f"i{n}": {"category": f"c{n % 3}" if n else None, "shop": f"s{n % 2}", "price": 1.0 + n * n} for n in range(6)}
USERS = {"ann": "f", "bob": "m", "cat": "f", "dan": None}
BY_TIME = {"roles": {"split": None}}


def random_row(rng, time, split, **fixed):
    """`i9` and `eve` are not in their tables, and a user of None is a guest."""

    def pick(*values):
        return values[rng.integers(len(values))]

    click = int(rng.random() < 0.6)
    buy = int(rng.random() < (0.5 if click else 0.1))
    return {
        "item": pick(*ITEMS, "i9"),
        "user": pick(*USERS, "eve", None),
        "query": pick("shoes", "Shoes", "red hat", None),
        "device": pick("phone", "desk", None),
        "request": None,
        "time": int(time),
        "click": click,
        "buy": buy,
        "bought_at": pick(None, int(time) + 30 * MINUTE, int(time) + 5 * HOUR) if buy else None,
        "split": split,
    } | fixed


def random_log(seed, requests=45):
    """Shuffled rows. Times tie often, requests last a while, and the splits overlap in time."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(requests):
        start = START + 30 * MINUTE * rng.integers(30)
        split = ("train", "valid", "train", "test", "train")[number % 5]
        first = random_row(rng, start, split, request=f"r{number}" if number % 4 else None)
        shared = {name: first[name] for name in ("user", "query", "device", "request")}
        rows += [first, *(random_row(rng, start + 30 * MINUTE * rng.integers(3), split, **shared) for _ in range(2))]
    return [rows[at] for at in rng.permutation(len(rows))]


def days_of_log(days):
    """In time order, and numbered in `n`. Requests take a few minutes, and each day brings a new user and item."""
    rng, rows = np.random.default_rng(0), []
    for number in range(48 * days):
        start, split = START + 30 * MINUTE * number, ("train", "valid", "train", "test", "train")[number % 5]
        new = {} if number % 7 else {"user": f"a{9 - number // 48}", "item": f"a{9 - number // 48}"}
        first = random_row(rng, start, split, request=f"r{number}", **new)
        shared = {name: first[name] for name in ("user", "query", "device", "request")}
        rows += [first, random_row(rng, start + 5 * MINUTE, split, **shared)]
    return [row | {"n": n} for n, row in enumerate(rows)]


def frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None)


def request_start(rows, row):
    same = [other for other in rows if row["request"] and other["request"] == row["request"]]
    return min(other["time"] for other in [row, *same])


def key_parts(row):
    item = ITEMS.get(row["item"], {})
    return {
        "user": row["user"],
        "audience": USERS.get(row["user"]),
        "query": row["query"] and row["query"].lower(),
        "scene": row["device"],
        "item": row["item"],
        "category": item.get("category"),
        "shop": item.get("shop"),
    }


def known_before(rows, row):
    """(time, event, [shown, click, buy]) for all that the row may know."""
    start = request_start(rows, row)
    for other in rows:
        if other["split"] == "test" and row["split"] != "test":
            continue
        late = other["bought_at"] is not None
        if other["time"] < start:
            yield other["time"], other, [1, other["click"], 0 if late else other["buy"]]
        if late and other["bought_at"] < start:
            yield other["bought_at"], other, [0, 0, 1]


def expected_statistics(rows, row, statistics):
    own, readings = key_parts(row), []
    known = [(time, key_parts(other), counts) for time, other, counts in known_before(rows, row)]
    for statistic in statistics:
        mine = [
            (time, counts)
            for time, parts, counts in known
            if all(own[part] is not None and own[part] == parts[part] for part in statistic.parts)
        ]
        times, counts = np.array([time for time, _ in mine]), np.reshape([counts for _, counts in mine], (-1, 3))
        last = times.max(initial=0)
        for hours in statistic.half_life_hours:
            readings += list(0.5 ** ((last - times) / (hours * HOUR)) @ counts)
        readings.append((request_start(rows, row) - last) / 1000 if mine else -1)
    return readings


def expected_history(rows, row):
    return [
        (time, other["item"], click + 2 * buy, other["query"] or "")
        for time, other, (_, click, buy) in known_before(rows, row)
        if row["user"] is not None and other["user"] == row["user"] and (click or buy)
    ]


def history_of(prepared, row):
    """(time, item, task bits, query), latest first, as training and evaluation read it."""
    log = prepared.log
    history = prepared.replay(with_test=bool(log.column("split")[row] == TEST)).history
    (places,) = latest_first(*history.span(log.column("user")[[row]], log.column("as_of")[[row]]), 1000)
    items, queries = log.items["id"].to_list(), log.queries["id"].fill_null("").to_list()
    return [
        (history.times[at], items[history.items[at]], history.tasks[at], queries[history.queries[at]])
        for at in places
        if at
    ]


def statistics_of(prepared, rows=slice(None)):
    return np.concatenate([prepared.request_statistics[rows], prepared.candidate_statistics[rows]], axis=1)


def named_state(prepared, with_test=True):
    """The final counters by statistic, under the values that their keys stand for."""
    state = {}
    for statistic, counters in zip(
        prepared.schema.statistics, prepared.replay(with_test=with_test).final_state(), strict=True
    ):
        numbers = np.divmod(counters.keys, OWNER_STRIDE)[-len(statistic.parts) :]
        values = [dict(prepared.log.part_values(part).rows()) for part in statistic.parts]
        keys = zip(
            *([names[number] for number in each] for names, each in zip(values, numbers, strict=True)), strict=True
        )
        state[statistic.name] = {key: (counters.last[row], counters.sums[row]) for row, key in enumerate(keys, 1)}
    return state


def assert_same_state(one, other, with_test=True):
    for found, expected in zip(*(named_state(each, with_test).values() for each in (one, other)), strict=True):
        assert {key: last for key, (last, _) in found.items()} == {key: last for key, (last, _) in expected.items()}
        sums = ([each[key][1] for key in found] for each in (found, expected))
        np.testing.assert_allclose(*sums, rtol=1e-5, atol=1e-8)
