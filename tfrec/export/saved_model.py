"""Writes a funnel as one SavedModel, and publishes it."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfrec.export.inputs import Inputs, restore_input_names, signature
from tfrec.export.publish import publish
from tfrec.export.sharing import share_graphs
from tfrec.export.signatures import Signatures
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.snapshot import Snapshot
from tfrec.index.build import IndexReport

_WARM_UP_ROWS = 2


def _warm_up_request(inputs: Inputs, funnel: Funnel) -> dict[str, np.ndarray]:
    """Guests who ask for nothing, and for a catalogue title. No real user or query is stored."""
    items = funnel.inputs.catalogue.table.filter("listed").head(3)
    title = (items["title"][0] or "")[:30] if "title" in items else "item"
    request = {}
    for name, each in inputs.items():
        if name == "query":
            values = np.array(["", title], object)
        elif name == "item_id":
            ids = items["id"].to_numpy()
            values = np.stack([ids, ids[::-1]]) if each.per_candidate else ids[[0, -1]]
        elif each.unset is None:
            values = np.array([[0.1, 0.5], [0.3, 0.2]], np.float32)
        else:
            values = np.repeat(each.default().numpy(), _WARM_UP_ROWS, axis=0)
        request[name] = values
    return request


def export_funnel(funnel: Funnel, snapshot: Snapshot, index: IndexReport | None, base: Path, keep: int) -> Path:
    """Returns the new version's folder."""
    declared = Signatures(*share_graphs(funnel, snapshot)).all()
    functions = {name: signature(*each) for name, each in declared.items()}
    # Saving only the variables, and no Keras object, spares tracing every layer again.
    root = tf.Module()
    used = [variable for function in functions.values() for variable in function.get_concrete_function().variables]
    root.state = list({variable.ref(): variable for variable in used}.values())

    def write(folder: Path) -> None:
        tf.saved_model.save(
            root, str(folder), functions, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        restore_input_names(folder)
        if index:
            (folder / "assets.extra").mkdir(exist_ok=True)
            (folder / "assets.extra/index.json").write_text(json.dumps(asdict(index)))

    requests = [(name, _warm_up_request(inputs, funnel)) for name, (inputs, _) in declared.items()]
    return publish(write, base, requests, keep, custom_ops=index is not None and index.kind == "scann")
