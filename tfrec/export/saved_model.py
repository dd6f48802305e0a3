"""Writes a funnel as one SavedModel, and publishes it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from tfrec.export.flat_graph import FlatGraph
from tfrec.export.inputs import Inputs
from tfrec.export.live import LiveSignatures
from tfrec.export.publish import publish
from tfrec.export.sharing import share_graphs
from tfrec.export.writer import write_saved_model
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
            shape = [_WARM_UP_ROWS, *(size or max(items.height, 1) for size in each.shape)]
            values = np.linspace(0.1, 0.5, np.prod(shape)).reshape(shape).astype(each.dtype.as_numpy_dtype)
        else:
            values = np.repeat(each.default().numpy(), _WARM_UP_ROWS, axis=0)
        request[name] = values
    return request


def export_funnel(
    funnel: Funnel, snapshot: Snapshot, index: IndexReport | None, base: Path, extras: Mapping[str, str] = {}
) -> Path:
    """Returns the new version's folder. `extras` are further text files for its `assets.extra`."""
    graph = FlatGraph()
    declared = LiveSignatures(*share_graphs(graph, funnel, snapshot)).all()
    files = {"schema.json": funnel.schema.model_dump_json(), **extras}
    files |= {"index.json": json.dumps(asdict(index))} if index else {}

    def write(folder: Path) -> None:
        write_saved_model(folder, graph, declared)
        (folder / "assets.extra").mkdir()
        for name, text in files.items():
            (folder / "assets.extra" / name).write_text(text, encoding="utf-8")

    requests = [(name, _warm_up_request(inputs, funnel)) for name, (inputs, _) in declared.items()]
    custom_ops = index is not None and index.kind == "scann"
    return publish(write, base, requests, funnel.config.export.keep_versions, custom_ops)
