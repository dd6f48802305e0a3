import numpy as np
import polars as pl
import pytest

from tfrec.config import load_config
from tfrec.data.shop import simulate, simulate_shop
from tfrec.data.shop.shoppers import geohashes
from tfrec.errors import UserError

TINY = {"users": 100, "items": 200, "requests": 600}


@pytest.fixture(scope="module")
def shop():
    return simulate_shop()


@pytest.fixture(scope="module")
def shown(shop):
    return shop.events.join(shop.items, on="item_id")


def test_the_seed_decides_every_table():
    first, again, other = (simulate_shop(**TINY, seed=seed) for seed in (1, 1, 2))
    for table in ("events", "items", "users"):
        assert getattr(first, table).equals(getattr(again, table))
        assert not getattr(first, table).equals(getattr(other, table))


def test_written_config_names_every_column_but_the_truths(tmp_path):
    config = load_config(simulate_shop(**TINY).write(tmp_path / "new"))
    labels = {column for task in config.tasks.values() for column in (task.column, task.known_at) if column}
    unnamed = set()
    for section, extra in ((config.events, labels), (config.items, set()), (config.users, set())):
        named = {value for value in dict(section).values() if isinstance(value, str)} | set(section.features) | extra
        columns = set(pl.read_parquet_schema(section.path))
        assert named <= columns
        unnamed |= columns - named
    assert unnamed == {"true_click", "true_collect", "true_buy"}
    assert config.name == "shop"


@pytest.mark.parametrize("size", [TINY, {"users": 1, "items": 20, "requests": 1, "days": 1}])
def test_pages_are_whole_and_in_order_across_chunks(size, monkeypatch):
    monkeypatch.setattr(simulate, "REQUESTS_PER_CHUNK", 250)
    events = simulate_shop(**size).events
    pages = events.group_by("request_id").agg(
        one_request=pl.struct("user_id", "time", "query", "device", "split").n_unique() == 1,
        distinct=pl.col("item_id").is_unique().all(),
        numbered=(pl.col("position") == pl.int_range(1, pl.len() + 1)).all(),
    )
    assert len(pages) == size["requests"]
    assert pages.drop("request_id").to_numpy().all()
    assert events["time"].is_sorted()


def test_splits_follow_time(shop):
    splits = shop.events.group_by("split").agg(pl.len(), first=pl.min("time"), last=pl.max("time")).sort("first")
    assert splits["split"].to_list() == ["train", "valid", "test"]
    assert (splits["len"] / len(shop.events)).to_list() == pytest.approx([0.8, 0.1, 0.1], abs=0.005)
    assert (splits["last"][:-1] < splits["first"][1:]).all()


@pytest.mark.parametrize("task", ["click", "collect", "buy"])
def test_labels_follow_their_true_probabilities(shop, task):
    rows = shop.events if task == "click" else shop.events.filter(click=1)
    for part in np.array_split(rows.sort(f"true_{task}").select(task, f"true_{task}").to_numpy(), 5):
        label, truth = part.T
        assert abs(label.sum() - truth.sum()) < 4 * np.sqrt(np.sum(truth * (1 - truth)))


def test_purchases_follow_clicks_and_are_known_late(shop):
    events = shop.events
    assert events.filter(click=0).select(pl.col("collect") + pl.col("buy")).to_series().sum() == 0
    assert (events["bought_at"].is_not_null() == (events["buy"] == 1)).all()
    minutes = (events["bought_at"] - events["time"]).dt.total_minutes()
    assert 1 <= minutes.min() < 60 < minutes.max() <= 12 * 60


def test_clicks_depend_on_position_relevance_and_taste(shop, shown):
    assert 0.10 < shown["click"].mean() < 0.15
    assert shown.filter(position=1)["click"].mean() > 2 * shown.filter(position=10)["click"].mean()
    searched = shown.filter(query="running shoes")
    off_topic = searched.filter(pl.col("department") != "shoes")
    assert searched.filter(category="running shoes")["click"].mean() > 4 * off_topic["click"].mean()
    user = shown["user_id"].drop_nulls().mode().min()
    seen = shown.filter(user_id=user)
    assert np.corrcoef(shop.taste(user, seen["item_id"]), seen["true_click"])[0, 1] > 0.2


def test_tastes_are_personal(shop):
    shoes = shop.items.filter(department="shoes")["item_id"]
    favourites = {shop.taste(user, shoes).argmax() for user in shop.users["user_id"][:20]}
    assert len(favourites) > 15
    assert shop.taste("u1", []).shape == (0,)


def test_the_log_has_cold_starts_and_long_tails(shop, shown):
    train, test = shown.filter(split="train"), shown.filter(split="test")
    for column in ("user_id", "item_id"):
        assert len(set(test[column]) - set(train[column])) > 20
        counts = shown[column].drop_nulls().value_counts(sort=True)["count"]
        assert counts[: len(counts) // 10].sum() > 0.3 * counts.sum()
    assert (shown["published"] <= shown["time"]).all()
    assert 0.03 < shown["user_id"].is_null().mean() < 0.12
    assert 0.05 < (shown["query"] == "").mean() < 0.2
    assert 0.9 < shop.items["available"].mean() < 1


@pytest.mark.parametrize(("brand", "chinese"), [("Adidas", "阿迪达斯"), ("Nike", "耐克")])
def test_both_shoe_brands_are_stocked_in_both_languages(shop, brand, chinese):
    titles = shop.items.filter(brand=brand, department="shoes", available=True)["title"]
    assert titles.str.contains(f"{brand}.*shoes").sum() > 20
    assert titles.str.contains(chinese).sum() > 10


def test_text_is_as_untidy_as_a_real_shop_s(shop):
    assert {"other", "无品牌", None} <= set(shop.items["brand"])
    assert shop.items["title"].str.contains("[Ａ-Ｚ]").any()
    assert shop.items["title"].str.contains("籃球").any()
    assert {"running shoes", "Running Shoes", "trainers", "跑步鞋", "跑布鞋"} <= set(shop.events["query"])
    letter_dropped = {name[:at] + name[at + 1 :] for name in set(shop.items["category"]) for at in range(len(name))}
    assert len(letter_dropped & set(shop.events["query"])) > 10


def test_geohash_matches_a_known_place():
    assert geohashes(np.array([57.64911]), np.array([10.40744])).to_list() == ["u4pruy"]


def test_bad_arguments_are_quoted(shop):
    with pytest.raises(UserError, match="`items` must be at least 20, not 3"):
        simulate_shop(items=3)
    with pytest.raises(UserError, match="'nobody'"):
        shop.taste("nobody", ["i1"])
