"""What a published version answers for logged rows, given each row's point-in-time state."""

import numpy as np
import tensorflow as tf

from tfrec.data.grouping import in_batches
from tfrec.data.requests import Requests
from tfrec.export.session import LoadedModel
from tfrec.export.tensors import numpy_type
from tfrec.features.schema import HISTORY_KEPT, Schema
from tfrec.funnel.candidates import PAGE
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import raw_tensor
from tfrec.pipeline.examples import Arrays, Examples
from tfrec.pipeline.shown_rows import on_rows

_REQUESTS_AT_ONCE, _ROWS_AT_ONCE = 32, 512


class Served:
    """A version that counts other things than this log does cannot read its state, and uses its own snapshot."""

    def __init__(self, model: LoadedModel, examples: Examples, inputs: Inputs) -> None:
        self._model, self._examples, self._catalogue, self._log = model, examples, inputs.catalogue, examples.log
        theirs = Schema.of_version(model.version_dir)
        self._live = (theirs.statistics, theirs.actions) == (examples.schema.statistics, examples.schema.actions)
        self.gives_probabilities = "calibrate" in model.signatures and theirs.has_items == examples.schema.has_items
        self._item_ids = self._log.items["id"].fill_null("")

        def word_scores(state: Tensors, shown: Tensors) -> tf.Tensor:
            return inputs.word_scores(inputs.request(state), shown["rows"], inputs.item_features(shown))

        self._word_scores = on_rows(word_scores, examples)

    def _ids(self, rows: np.ndarray) -> np.ndarray:
        return self._item_ids[rows.ravel()].to_numpy().reshape(rows.shape)

    def _request(self, rows: np.ndarray, state: Arrays) -> Arrays:
        schema, events = self._examples.schema, self._log.events[rows]
        tables, inputs = {"user": self._log.users[events["user"]], "scene": events, "candidate": events}, {}
        for group, table in tables.items():
            for field in schema.fields[group]:  # type: ignore[index]
                values = raw_tensor(table[field.column]).numpy()
                name = f"{group}_{field.input_name}" if schema.has_items or field.name == "id" else field.input_name
                inputs[name] = values[:, None] if group == "candidate" and schema.has_items else values
        history = {"history_item_id": self._ids(state["history_items"]), "history_time": state["history_times"]}
        history |= {"history_tasks": state["history_tasks"], "request_readings": state["statistics"]}
        asked = {"query": state["query"], "past_query": state["past_queries"]} if schema.has_query else {}
        return inputs | history | asked | {"time": state["time"]}

    def _run(self, signature: str, inputs: Arrays) -> Arrays:
        types = self._model.inputs[signature].types
        # A column may have been text then and be a number now.
        alike = (
            name
            for name in types
            if name in inputs and inputs[name].dtype.hasobject == numpy_type(types[name]).hasobject
        )
        taken = {name: inputs[name] for name in alike}
        return self._model.run(signature, taken)

    def _rows(self, ids: np.ndarray) -> np.ndarray:
        return self._catalogue.rows(tf.constant(ids, tf.string)).numpy()

    def lists(self, requests: Requests) -> np.ndarray:
        """Each request's first page, as item rows."""
        pages, examples = np.zeros((len(requests), PAGE), np.int32), self._examples
        for places, state, partition in examples.replayed(
            requests.rows, examples.times(requests.rows), _REQUESTS_AT_ONCE
        ):
            rows = requests.rows[places]
            inputs = {
                name: each for name, each in self._request(rows, state).items() if not name.startswith("candidate_")
            }
            found = self._run("retrieve_live" if self._live else "recommend", inputs)
            if self._live and "rank_live" in self._model.signatures:
                readings = partition.read(rows, state["time"], self._rows(found["item_id"]))
                found = self._run("rank_live", inputs | found | {"item_readings": readings})
            page = self._rows(found["item_id"][:, :PAGE])
            pages[places, : page.shape[1]] = page
        return pages

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """[rows, tasks]. NaN for a task or an item that the version does not know."""
        return np.concatenate([self._probabilities(part) for part in in_batches(rows, _ROWS_AT_ONCE)])

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        schema, shown = self._examples.schema, self._examples.shown(rows)
        inputs = self._request(rows, self._examples.state(rows, history_length=HISTORY_KEPT))
        signature = "serving_default"
        if schema.has_items:
            signature, zeros = "rank_live" if self._live else "rank", np.zeros((len(rows), 1), np.float32)
            inputs |= {"item_id": self._ids(shown["rows"]), "item_readings": shown["statistics"]}
            # Of what retrieval finds, only the word score reaches a probability.
            inputs |= {"vector_score": zeros, "word_score": self._word_scores(rows), "passes": shown["real"]}
            if vector := self._model.signatures[signature].inputs.get("vector"):
                inputs["vector"] = zeros.repeat(vector.tensor_shape.dim[1].size, axis=1)
        outputs, unknown = self._run(signature, inputs), np.full(len(rows), np.nan)
        p = np.column_stack(
            [outputs.get(f"p_{task.name}", unknown).reshape(len(rows), -1)[:, 0] for task in schema.tasks]
        )
        return np.where(outputs["count"][:, None] > 0, p, np.nan) if "count" in outputs else p
