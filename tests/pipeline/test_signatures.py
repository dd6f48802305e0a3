"""The export as a caller sees it."""

import grpc
import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tfrec.export.compare import differences
from tfrec.online.server import Server

TASKS = ["p_click", "p_collect", "p_buy"]


def listed(outputs, row=0):
    return [item.decode() for item in outputs["item_id"][row, : outputs["count"][row]]]


def rows_of(shop, ids):
    return pl.DataFrame({"item_id": ids}, {"item_id": pl.String}).join(shop.items, "item_id", maintain_order="left")


@pytest.mark.parametrize(("signature", "width"), [("serving_default", 10), ("retrieve", 600), ("recommend", 100)])
def test_lists_are_best_first_distinct_and_padded(served, regulars, signature, width):
    queries = ["shoes", "", "耐克跑步鞋", "zzzz qqqq", b"\xff\xfe", "adidas"]
    outputs = served.run(signature, {"user_id": [*regulars[:3], "", "nobody", "a\nb"], "query": queries})
    assert outputs["item_id"].shape == outputs["score"].shape == (6, width)
    for row, count in enumerate(outputs["count"]):
        assert count >= 10
        assert len(set(listed(outputs, row)) - {""}) == count
        assert (np.diff(outputs["score"][row, :count]) <= 0).all()
        assert set(outputs["item_id"][row, count:]) <= {b""}
        assert not outputs["score"][row, count:].any()


def test_a_batch_gives_each_request_its_own_answer(served, regulars):
    requests = {
        "user_id": np.array([regulars[0], "", regulars[1], regulars[2]], object),
        "query": np.array(["running shoes", "backpack", "", "nike"], object),
        "k": np.int32([3, 100, 0, 20]),
        "brand": np.array([["", ""], ["", ""], ["Nike", "Adidas"], ["", ""]], object),
        "max_price": np.float32([np.nan, 90, np.nan, np.nan]),
        "weights": np.float32([[np.nan] * 3, [1, 0, 9], [np.nan, 5, np.nan], [0, 0, 1]]),
    }
    together = served.run("recommend", requests)
    for row in range(4):
        alone = served.run("recommend", {name: values[row : row + 1] for name, values in requests.items()})
        assert differences(alone, {name: values[row : row + 1] for name, values in together.items()}) == []


def test_unset_inputs_give_the_default_answer(served, regulars):
    request = {"user_id": regulars[:2], "query": ["shoes", ""]}
    plain, full = served.run("serving_default", request), served.run("recommend", request)
    assert differences(plain, {name: each[:, :10] if each.ndim == 2 else each for name, each in full.items()}) == []


def test_served_probabilities_are_the_keras_models(served, loaded):
    """The first test request has exactly the snapshot's past, apart from labels that arrive in between."""
    predicted = loaded.predict("test")
    first = predicted.filter(pl.col("request_id") == predicted.sort("time")["request_id"][0])
    row = first.row(0, named=True)
    request = {
        "user_id": [row["user_id"] or ""],
        "query": [row["query"]],
        "time": [first["time"].dt.epoch("ms").min()],
        "scene_device": [row["device"]],
        "scene_geohash": [row["geohash"]],
        "item_id": [first["item_id"].to_list()],
    }
    outputs = served.run("rank", request)
    for task in TASKS:
        np.testing.assert_allclose(outputs[task][0], first[task], atol=1e-5)


def test_the_funnel_is_its_stages_in_turn(served, regulars):
    request = {"user_id": regulars[:1], "query": [""]}
    ids = np.array(listed(served.run("retrieve", request)), object)
    kept = ids[np.argsort(-served.run("prerank", request | {"item_id": ids[None]})["score"][0])[:100]]
    ranked = served.run("rank", request | {"item_id": kept[None]})
    best = np.argsort(-ranked["score"][0])[:10]
    expected = {"item_id": kept[best].astype(bytes).astype(object)[None]} | {
        name: ranked[name][:, best] for name in ["score", *TASKS]
    }
    assert differences(expected, served.run("serving_default", request)) == []


def test_the_score_is_the_fused_probabilities_times_relevance(served, shop, regulars):
    request = {"user_id": regulars[:1], "query": ["shoes"], "item_id": [shop.items["item_id"][:50].to_list()]}
    ranked = served.run("rank", request | {"weights": [[1, np.nan, 7]]})
    click, collect, buy = (ranked[task] for task in TASKS)
    fused = served.run("fuse", {task: ranked[task] for task in TASKS} | {"weights": [[1, np.nan, 7]]})["score"]
    np.testing.assert_allclose(fused, click + click * collect + 7 * click * buy, rtol=1e-5)
    np.testing.assert_allclose(ranked["score"], fused * ranked["relevance"], rtol=1e-5)
    assert ranked["relevance"].max() == 1


def test_calibrate_applies_the_trained_offsets(served, loaded):
    raw = np.float32([[0, 0.2, 0.9, 1]])
    outputs = served.run("calibrate", dict.fromkeys(TASKS, raw))
    for task, offset in zip(TASKS, loaded.funnel.ranker.calibration.offsets.numpy(), strict=True):
        np.testing.assert_allclose(outputs[task], raw * np.exp(offset) / (1 - raw + raw * np.exp(offset)), atol=1e-6)


@pytest.mark.parametrize("stage", ["prerank", "rank"])
def test_an_item_sent_as_features_scores_as_it_does_from_the_cache(served, shop, regulars, stage):
    items = shop.items[:20].with_columns(
        pl.col("tags").list.join(","), pl.col("published").dt.epoch("ms"), top_category="department"
    )
    columns = ["title", "category", "top_category", "brand", "shop", "colour", "tags"]
    features = {f"item_{name}": [items[name].fill_null("").to_list()] for name in columns}
    features |= {
        "item_price": items["price"].to_numpy()[None],
        "item_published": items["published"].fill_null(0).to_numpy()[None],
    }
    request = {"user_id": regulars[:1], "query": ["shoes"], "item_id": [items["item_id"].to_list()]}
    assert differences(served.run(stage, request), served.run(f"{stage}_new", request | features)) == []

    titles = [["Nike running shoes", "Steel frying pan"]]
    unknown = served.run(
        f"{stage}_new", {"query": ["running shoes"], "item_id": [["new 1", "new 2"]], "item_title": titles}
    )
    assert unknown["score"][0, 0] > unknown["score"][0, 1] > 0


def test_padding_scores_nothing(served, shop):
    ids = shop.items["item_id"][:3].to_list()
    short = served.run("rank", {"item_id": [ids[:2]]})["score"][0]
    for padded in ({"item_id": [[*ids[:2], ""]]}, {"item_id": [ids], "num_candidates": [2]}):
        np.testing.assert_allclose(served.run("rank", padded)["score"][0], [*short, 0], atol=1e-6)


def test_filters_return_k_items_if_k_exist(served, shop):
    available = shop.items.filter("available")
    category = available["category"].mode().sort()[0]
    wanted = available.filter(pl.col("category") == category, pl.col("price").is_between(20, 200))
    outputs = served.run("recommend", {"k": [100], "category": [[category]], "min_price": [20], "max_price": [200]})
    assert sorted(listed(outputs)) == sorted(wanted["item_id"])
    assert served.run("recommend", {"brand": [["no such brand"]]})["count"] == [0]


def test_unavailable_items_come_only_when_asked_for(served, shop):
    gone = shop.items.filter(~pl.col("available")).drop_nulls("category").row(0, named=True)
    request = {"k": [100], "category": [[gone["category"]]]}
    assert gone["item_id"] not in listed(served.run("recommend", request))
    assert gone["item_id"] in listed(served.run("recommend", request | {"include_unavailable": [True]}))


def test_exclusions(served, shop):
    first = listed(served.run("recommend", {"query": ["shoes"]}))
    rest = listed(served.run("recommend", {"query": ["shoes"], "exclude": [[*first[:4], "unknown"]]}))
    assert len(rest) == 10
    assert not set(rest) & set(first[:4])

    bought = (
        shop.events.filter(split="train", buy=1).drop_nulls("user_id").join(shop.items.filter("available"), "item_id")
    )
    row = bought.drop_nulls("category").sort("time").row(0, named=True)
    request = {"user_id": [row["user_id"]], "k": [100], "category": [[row["category"]]]}
    assert row["item_id"] in listed(served.run("recommend", request | {"exclude_seen": [-1]}))
    assert row["item_id"] not in listed(served.run("recommend", request | {"exclude_seen": [1]}))


def test_a_named_brand_keeps_other_brands_out(served, shop):
    outputs = served.run("retrieve", {"query": ["ADIDAS shoes"]})
    assert not outputs["relaxed"][0]
    assert "Nike" not in rows_of(shop, listed(outputs))["brand"]

    many = served.run("recommend", {"query": ["adidas shoes"], "k": [100]})
    brands = rows_of(shop, listed(many))["brand"].to_list()
    assert many["relaxed"][0]
    assert len(brands) == 100
    assert "Nike" not in brands[: outputs["count"][0]]


@pytest.mark.parametrize(
    ("signature", "inputs", "message"),
    [
        ("recommend", {"k": np.int32([101])}, "k must be"),
        ("recommend", {"k": np.int32([-1])}, "k must be"),
        ("recommend", {"weights": np.ones((1, 2), np.float32)}, "weights must have 3 columns"),
        ("retrieve", {"query": np.array([b"a" * 5000], object)}, "at most 4096 bytes"),
        (
            "retrieve",
            {"query": np.array([b"a"] * 2, object), "user_id": np.array([b""] * 3, object)},
            "same number of rows",
        ),
        ("rank", {"item_id": np.full((1, 1001), b"i1", object)}, "at most 1000"),
        ("calibrate", dict.fromkeys(TASKS, np.float32([[1.5]])), "from 0 to 1"),
    ],
)
def test_bad_requests_are_refused(served, signature, inputs, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        served.feed(signature, served.inputs[signature].defaults | inputs)


def test_vectors_give_the_retrieval_score(served, regulars):
    request = {"user_id": regulars[:1], "query": [""]}
    found = served.run("retrieve", request)
    items = served.run("item_vector", {"item_id": [*found["item_id"][0, :5], "unknown"]})["vector"]
    scores = items @ served.run("query_vector", request)["vector"][0]
    np.testing.assert_allclose(scores, [*found["score"][0, :5], 0], atol=1e-5)


def test_a_stock_grpc_client_gets_the_same_answer(served, version, regulars):
    request = predict_pb2.PredictRequest(model_spec={"name": "shop"})
    for name, value in (("user_id", regulars[0]), ("query", "shoes")):
        request.inputs[name].CopyFrom(tf.make_tensor_proto([value]))
    with Server(version.parent, "shop") as server, grpc.insecure_channel(server.address) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        response = stub.Predict(request, timeout=60)
        request.inputs["query"].CopyFrom(tf.make_tensor_proto([["shoes"]]))
        with pytest.raises(grpc.RpcError, match="query must have rank 1"):
            stub.Predict(request, timeout=60)
    outputs = {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}
    assert differences(served.run("serving_default", {"user_id": regulars[:1], "query": ["shoes"]}), outputs) == []
