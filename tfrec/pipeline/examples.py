"""Event rows to point-in-time state and candidates, and those to `tf.data`."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.data.grouping import in_batches
from tfrec.data.history import latest_first
from tfrec.data.log import TEST
from tfrec.data.prepared import Prepared
from tfrec.data.replay import Partition
from tfrec.features.schema import HISTORY_KEPT, PAST_QUERIES
from tfrec.funnel.inputs import Inputs
from tfrec.layers.field_encoder import FieldEncoder
from tfrec.pipeline.repeatable import repeatable

Arrays = dict[str, np.ndarray]
# In tensors whose names end so, the last axis holds features and has a fixed size.
_FEATURE_AXES = ("codes", "numbers", "statistics", "signals", "vector")


class Examples:
    """Holds row numbers and encoded scenes. Item features are gathered in the graph."""

    def __init__(self, prepared: Prepared, inputs: Inputs) -> None:
        self.prepared, self.log, self.schema, self._inputs = prepared, prepared.log, prepared.schema, inputs
        self.labels = self.log.labels()
        self._columns = {name: self.log.column(name) for name in ("user", "item", "query", "as_of", "split")}
        self._queries = self.log.queries["id"].fill_null("").to_numpy()
        self._encoded = {
            group: encoder.table(self.log.events)
            for group, encoder in (("scene", inputs.scene), ("candidate", inputs.candidate))
        }
        self._profiles = FieldEncoder("user", self.schema.fields["user"], prepared.vocabularies).table(self.log.users)

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.log.events["position"].fill_null(-1).to_numpy()

    def times(self, rows: np.ndarray) -> np.ndarray:
        return self._columns["as_of"][rows]

    def _with_test(self, rows: np.ndarray) -> bool:
        return bool((self._columns["split"][rows] == TEST).any())

    def history_lengths(self, rows: np.ndarray) -> np.ndarray:
        history = self.prepared.replay(with_test=self._with_test(rows)).history
        return history.span(self._columns["user"][rows], self.times(rows))[1]

    def state(self, rows: np.ndarray, times: np.ndarray | None = None, history_length: int | None = None) -> Arrays:
        """See `tfrec.funnel.inputs`. Do not mix test rows with others. `statistics` ignore `times`."""
        times = self.times(rows) if times is None else times
        users = self._columns["user"][rows]
        history = self.prepared.replay(with_test=self._with_test(rows)).history
        places = latest_first(*history.span(users, times), history_length or self._inputs.history_length)
        state = {
            **{f"user_{name}": values[users] for name, values in self._profiles.items()},
            "time": times,
            **{f"scene_{name}": values[rows] for name, values in self._encoded["scene"].items()},
            **{f"history_{name}": getattr(history, name)[places] for name in ("items", "times", "tasks")},
            "statistics": self.prepared.request_statistics[rows],
        }
        if self.schema.has_query:
            state["query"] = self._queries[self._columns["query"][rows]]
            state["past_queries"] = self._queries[history.queries[places[:, :PAST_QUERIES]]]
        return state

    def shown(self, rows: np.ndarray) -> Arrays:
        """Each row's own item as a list of one candidate."""
        candidates = {f"candidate_{name}": values[rows] for name, values in self._encoded["candidate"].items()}
        candidates |= {"rows": self._columns["item"][rows], "statistics": self.prepared.candidate_statistics[rows]}
        candidates["real"] = np.ones(len(rows), bool)
        if self.schema.has_position:
            candidates["position"] = self._positions[rows]
        return {name: values[:, None] for name, values in candidates.items()}

    def replayed(
        self, rows: np.ndarray, times: np.ndarray, size: int
    ) -> Iterator[tuple[np.ndarray, Arrays, Partition]]:
        """Batches of requests as of any times: their places in `rows`, their state, and where to read candidates'."""
        for partition in self.prepared.replay(with_test=self._with_test(rows)).partitions(int(times.min())):
            for places in in_batches(partition.holds(times), size):
                state = self.state(rows[places], times[places], HISTORY_KEPT)
                yield places, state | {"statistics": partition.read(rows[places], times[places])}, partition


def make_guests(state: Arrays, chosen: np.ndarray | slice = slice(None)) -> None:
    """Takes the profile and the history from these requests."""
    blanks = {"user_codes": 0, "user_numbers": np.nan, "history_items": 0, "history_tasks": 0, "past_queries": ""}
    for name in blanks.keys() & state.keys():
        state[name][chosen] = blanks[name]


def capped(rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """A seeded sample, in the rows' order."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def specs(batch: Any) -> Any:
    """Tensor specs for batches like this one. Their size, a list's length and a history's length may vary."""

    def spec(name: str, node: Any) -> Any:
        if isinstance(node, dict):
            return {key: spec(key, value) for key, value in node.items()}
        if isinstance(node, tuple):
            return tuple(spec(name, value) for value in node)
        has_features = name.endswith(_FEATURE_AXES) or (node.ndim > 2 and not name.endswith("words"))
        shape = [None] * (node.ndim - has_features) + ([node.shape[-1]] if has_features else [])
        return tf.TensorSpec(shape, tf.string if node.dtype == object else node.dtype)

    return spec("", batch)


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a function of tensors on NumPy batches, as one graph for all batch shapes."""
    graph = None

    def run(*batch: Any) -> Any:
        nonlocal graph
        graph = graph or tf.function(function, input_signature=specs(batch), autograph=False)
        with repeatable():
            return tf.nest.map_structure(np.asarray, graph(*batch))

    return run
