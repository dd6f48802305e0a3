from dataclasses import replace

import numpy as np
import polars as pl

from tfrec.export.session import LoadedModel
from tfrec.pipeline.loaded_run import LoadedRun


def test_test_rows_change_nothing_in_an_export_without_them(shop, write_shop, train, served, regulars):
    in_test = pl.col("split") == "test"

    def changed(column, value):
        return pl.when(in_test).then(value).otherwise(column).alias(column)

    events = shop.events.with_columns(
        changed("click", 1 - pl.col("click")),
        changed("item_id", pl.col("item_id").shuffle(seed=0)),
        changed("query", pl.col("query") + " zebra"),
        changed("user_id", pl.when(pl.col("position") > 5).then(pl.lit("newcomer")).otherwise("user_id")),
        # Some now come before training rows, as they do when each user's last event is held out.
        changed("time", pl.col("time") - pl.duration(days=10)),
    )
    other = LoadedRun(train(write_shop(replace(shop, events=events))), with_test=False).export()
    request = {"user_id": [*regulars[:4], "newcomer"], "query": ["shoes", "", "zebra", "nike", ""]}
    with LoadedModel(other) as model:
        for signature in ("retrieve", "serving_default"):
            for name, values in model.run(signature, request).items():
                np.testing.assert_array_equal(values, served.run(signature, request)[name], name)
