"""One request: read the user, retrieve, read the candidates, rank. Or, without the store, ask the snapshot."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfrec.data.tables.times import YEAR_10000
from tfrec.errors import UserError
from tfrec.export.tensors import Tensors
from tfrec.features.fields import scene_key_field
from tfrec.features.schema import MOST_ADMITTED, PAST_QUERIES
from tfrec.funnel.candidates import MOST_CANDIDATES, MOST_RESULTS
from tfrec.online.models import LIVE_SIGNATURES, Model
from tfrec.online.requests import as_text
from tfrec.online.results import Recommendations
from tfrec.online.store import FeatureStore, StoreDown
from tfrec.online.store.feature_store import RequestState
from tfrec.online.store.offers import Wanted

_FILTERS = ("min_price", "max_price", "include_unavailable")


class LiveRequest:
    """`inputs` are those of the `recommend` signature, for a batch of one."""

    def __init__(self, store: FeatureStore, model: Model, inputs: Mapping[str, Any]) -> None:
        self._store, self._model, self._inputs = store, model, dict(inputs)
        self._k, self._retrieves = inputs["k"][0], "recommend" in model.inputs
        if self._k > MOST_RESULTS:
            raise UserError(f"k must be from 1 to {MOST_RESULTS}, not {self._k}.")
        if not isinstance(time := inputs.get("time", [0])[0], int | np.integer) or not 0 <= time < YEAR_10000:
            raise UserError(f"time must be a datetime or milliseconds since 1970, not {time!r}.")
        self._wanted = Wanted(**{name: inputs[name][0] for name in _FILTERS if name in inputs})
        # These are also applied here, so they need no input in the graph.
        known = {"k", "exclude", "exclude_seen", "time", "include_unavailable"}
        known |= set(_FILTERS if store.config.items.price else ())
        known |= model.inputs["recommend" if self._retrieves else "rank"].types.keys()
        if unknown := inputs.keys() - known:
            raise UserError(f"This model takes no {', '.join(sorted(unknown))}. It takes: {', '.join(sorted(known))}.")
        if store.deleted.has(inputs["user_id"][0]):
            self._inputs["user_id"] = [""]

    def live(self, candidates: Sequence[str] | None = None) -> Recommendations:
        """Raises `StoreDown`. With `candidates`, only those of them that retrieval finds, if there is retrieval."""
        store, model = self._store, self._model
        if not model.inputs.keys() & set(LIVE_SIGNATURES):
            raise StoreDown(f"Version {model.version} has no live signatures. Use `tfrec export RUN`.")
        if model.layout not in (None, store.state.layout):
            raise StoreDown(f"Version {model.version} has other statistics, tasks or profiles than the run now has.")
        inputs = self._inputs | self._state_inputs()
        found: Tensors = {}
        if self._retrieves:
            found = self._run(
                "retrieve_live", inputs | _listed("admit", store.offers.moved(self._wanted, passing=True))
            )
            items = [item.decode(errors="replace") for item in found["item_id"][0].tolist()]
        else:
            items = self._own_candidates(candidates)
        keep, prices = self._judge(items, candidates)
        if "rank_live" not in model.inputs:
            outputs = _best(items, keep, {"score": found["score"]}, self._k, ordered=True)
        else:
            inputs |= found
            inputs |= {"item_id": np.where(keep, np.array(items, object), "")[None], "item_price": prices[None]}
            outputs = self._run("rank_live", inputs | {"item_readings": store.read_items(self._state, items)[None]})
        return self._result(outputs | {name: found[name] for name in ("relaxed",) if name in found})

    def from_snapshot(self, candidates: Sequence[str] | None = None) -> Recommendations:
        """Still leaves out what this process knows to be sold out."""
        if not self._retrieves:
            items = self._own_candidates(candidates)
            scored = self._run("rank", self._inputs | {"item_id": [items]})
            return self._result(_best(items, self._judge(items, candidates)[0], scored, self._k, ordered=False))
        excluded = self._inputs.get("exclude", [[]])[0]
        gone = self._store.offers.moved(self._wanted, passing=False)[: max(MOST_CANDIDATES - len(excluded), 0)]
        return self._result(self._run("recommend", self._inputs | _listed("exclude", [*excluded, *gone])))

    @cached_property
    def _state(self) -> RequestState:
        given = {name: values[0] for name, values in self._inputs.items()}
        field = scene_key_field(self._store.schema.fields["scene"])
        scene = as_text(given.get(f"scene_{field.input_name}") or field.commonest) if field else None
        return self._store.read_request(given["user_id"], given["query"], scene, given.get("time") or None)

    def _state_inputs(self) -> dict[str, Any]:
        state = self._state
        times, items, tasks, queries = zip(*state.history or [[0, "", 0, ""]], strict=True)
        inputs = {f"user_{column}": value for column, value in state.profile.items() if value is not None}
        inputs |= {"user_id": state.user, "time": state.time, "request_readings": state.readings}
        inputs |= {"history_item_id": items, "history_time": times, "history_tasks": tasks}
        return {name: [value] for name, value in (inputs | {"past_query": queries[:PAST_QUERIES]}).items()}

    def _own_candidates(self, candidates: Sequence[str] | None) -> list[str]:
        catalogue = self._store.catalogue
        if candidates is None and catalogue.listed.sum() > MOST_CANDIDATES:
            raise UserError(f"This run has no retrieval stage. Give up to {MOST_CANDIDATES:,} `candidates` to rank.")
        items = catalogue.ids.filter(catalogue.listed).to_list() if candidates is None else candidates
        return list(dict.fromkeys(items)) or [""]

    def _judge(self, items: list[str], candidates: Collection[str] | None) -> tuple[np.ndarray, np.ndarray]:
        """Which items may be returned, and their live prices."""
        catalogue = self._store.catalogue
        rows = catalogue.rows(items)
        keep, prices = self._store.offers.judge(rows, self._wanted)
        if self._retrieves:
            keep &= catalogue.listed[rows]  # The version in service may be older than the catalogue.
        if candidates is not None or not self._retrieves:
            unwanted = {*self._inputs.get("exclude", [[]])[0], *self._store.config.relevance.blocked_items, ""}
            allowed = set(items if candidates is None else candidates) - unwanted
            keep &= [item in allowed for item in items]
        return keep, prices

    def _run(self, signature: str, inputs: Mapping[str, Any]) -> Tensors:
        """A role that the run lacks has no inputs."""
        taken = self._model.inputs[signature].types
        return self._model.run(signature, {name: values for name, values in inputs.items() if name in taken})

    def _result(self, outputs: Tensors) -> Recommendations:
        return Recommendations.from_outputs(outputs, version=self._model.version, limit=self._k)


def _listed(name: str, items: list[str]) -> dict[str, list[list[str]]]:
    return {name: [items[:MOST_ADMITTED]]} if items else {}


def _best(items: list[str], keep: np.ndarray, columns: Tensors, k: int, *, ordered: bool) -> Tensors:
    """A ranked list's outputs, from `columns` [1, N] that go with the items."""
    order = np.arange(len(items)) if ordered else np.argsort(-columns["score"][0], kind="stable")
    order = order[keep[order]][:k]
    listed = {
        "item_id": np.array([[items[place].encode() for place in order]], object),
        "count": np.array([len(order)]),
    }
    return {name: values[:, order] for name, values in columns.items()} | listed
