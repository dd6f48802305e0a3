import numpy as np
import tensorflow as tf

from tfrec.data.log import TEST


def test_the_snapshot_reads_what_the_log_does_at_its_end(loaded):
    log, snapshot = loaded.prepared.log, loaded.snapshot
    rows = log.rows(TEST)[::37]
    times = np.full(len(rows), snapshot.time + 5_000_000)
    [(_, expected, partition)] = loaded.examples.replayed(rows, times, len(rows))
    users, queries = (
        table["id"].fill_null("")[log.column(role)[rows]]
        for table, role in ((log.users, "user"), (log.queries, "query"))
    )
    scene = {
        name: tf.constant(log.events[name][rows].fill_null("").to_list()) for name in ("scene/device", "scene/geohash")
    }
    query = tf.constant(queries.to_list())
    parts = snapshot.parts(tf.constant(users.to_list()), query, scene)
    state = snapshot.state(parts, query, tf.constant(times), scene)

    assert expected["history_items"].any()
    for name in ("user_codes", "user_numbers", "scene_codes", "history_items", "history_times", "history_tasks"):
        np.testing.assert_array_equal(state[name], expected[name], name)
    assert state["past_queries"].numpy().tolist() == [
        [each.encode() for each in row] for row in expected["past_queries"]
    ]
    np.testing.assert_allclose(state["statistics"], expected["statistics"], rtol=1e-5, atol=1e-9)
    items = np.stack([log.column("item")[rows], np.arange(len(rows))], axis=1).astype(np.int32)
    np.testing.assert_allclose(
        snapshot.candidate_statistics(parts, tf.constant(times), tf.constant(items)),
        partition.read(rows, times, items),
        rtol=1e-5,
        atol=1e-9,
    )
