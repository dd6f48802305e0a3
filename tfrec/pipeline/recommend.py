"""Recommendations from a run's newest export, as a table."""

from functools import partial

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.data.grouping import in_batches
from tfrec.data.prepared import map_log
from tfrec.data.run_folder import Run
from tfrec.errors import UserError
from tfrec.export.session import LoadedModel, brief
from tfrec.export.versions import latest
from tfrec.pipeline.progress import step
from tfrec.pipeline.threads import mapped

_REQUESTS_AT_ONCE = 32


def titles(run: Run) -> pl.DataFrame:
    """`item_id`, and `title` if the catalogue has one."""
    items = map_log(run.part("prepared", run.config())).items
    return items.select(pl.col("id").alias("item_id"), pl.col("^title$"))


def _answers(model: LoadedModel, k: int, requests: np.ndarray) -> pl.DataFrame:
    users, queries = requests.T
    try:
        outputs = model.run("recommend", {"user_id": users, "query": queries, "k": np.full(len(users), k)})
    except tf.errors.InvalidArgumentError as error:
        raise UserError(brief(error)) from None
    request, place = np.nonzero(outputs["item_id"] != b"")
    columns = {"user_id": users[request].tolist(), "query": queries[request].tolist(), "rank": place + 1}
    columns["item_id"] = [item.decode() for item in outputs["item_id"][request, place]]
    columns |= {name: outputs[name][request, place] for name in ["score", *(n for n in outputs if n.startswith("p_"))]}
    return pl.DataFrame(columns, schema_overrides=dict.fromkeys(("user_id", "query", "item_id"), pl.String))


def recommendations(run: Run, requests: list[tuple[str, str]], k: int) -> pl.DataFrame:
    """One row for each result of each (user, query), in order."""
    frames, batches = [], in_batches(np.array(requests, object), _REQUESTS_AT_ONCE)
    with step("Recommending", len(batches)) as progress, LoadedModel(latest(run.serving_base(run.config()))) as model:
        for frame in mapped(partial(_answers, model, k), batches):
            frames.append(frame)
            progress.advance()
    return pl.concat(frames).join(titles(run), "item_id", "left", maintain_order="left")
