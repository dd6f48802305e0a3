"""Each recipe, on small files made up in its download's format."""

import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tfrec.config import load_config
from tfrec.data.tables import read_tables

RECIPES = Path(__file__).parents[1] / "training/recipes"


class Download:
    def __init__(self, folder):
        self.files, self.out = folder / "download", folder / "out"

    def add(self, name, lines):
        path = self.files / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = "".join(f"{line}\n" for line in lines).encode()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)

    def run(self, recipe, *options):
        command = [sys.executable, RECIPES / f"{recipe}.py", self.files, "--out", self.out, *options]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.out.parent)

    def convert(self, recipe, *options):
        done = self.run(recipe, *options)
        assert done.returncode == 0, done.stderr
        return self.read("config.yaml")

    def read(self, config):
        return read_tables(load_config(self.out / config))


@pytest.fixture
def download(tmp_path):
    return Download(tmp_path)


def milliseconds(text):
    time = datetime.fromisoformat(text)
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1000)


def test_a_missing_file_is_named(download):
    download.add("census-income.data", [person()])
    done = download.run("census")
    assert done.returncode == 2
    assert "census-income.test" in done.stderr
    assert not download.out.exists()


def add_kuairand(download):
    header = (
        "user_id,video_id,date,hourmin,time_ms,is_click,is_like,is_follow,is_comment,is_forward,is_hate,long_view,"
        "play_time_ms,duration_ms,profile_stay_time,comment_stay_time,is_profile_enter,is_rand,tab"
    )

    def shown(video, date, beijing_time, click=0, like=0, long_view=0, profile=0):
        time = milliseconds(f"2022-{beijing_time}+08:00")
        return f"0,{video},2022{date},0,{time},{click},{like},0,0,0,0,{long_view},900,8000,0,0,{profile},0,1"

    download.add("data/log_standard_4_08_to_4_21_pure.csv", [header, shown(0, "0410", "04-10 12:00")])
    download.add("data/log_random_4_22_to_5_08_pure.csv", [header, shown(0, "0430", "04-30 12:00")])
    later = [
        shown(1, "0506", "05-06 00:00", click=1, profile=1),
        shown(0, "0424", "04-24 12:00"),
        shown(1, "0425", "04-24 23:30", click=1, like=1),
        shown(0, "0430", "04-30 12:00", profile=1),
        shown(0, "0504", "05-03 23:59", click=1, long_view=1),
        shown(1, "0504", "05-04 00:00"),
        shown(0, "0505", "05-05 23:59"),
    ]
    download.add("data/log_standard_4_22_to_5_08_pure.csv", [header, *later])
    videos = [
        "video_id,author_id,video_type,upload_dt,upload_type,visible_status,video_duration,server_width,server_height,"
        "music_id,music_type,tag",
        "0,70,NORMAL,2022-04-10,Web,0.0,8000.0,720.0,1280.0,9000000001,9.0,3",
        '1,71,NORMAL,2022-04-09,Web,0.0,,720.0,1280.0,9000000002,,"20,43"',
    ]
    download.add("data/video_features_basic_pure.csv", videos)
    users = [
        "user_id,user_active_degree,is_lowactive_period,is_live_streamer,is_video_author,follow_user_num,"
        "follow_user_num_range,fans_user_num,fans_user_num_range,friend_user_num,friend_user_num_range,register_days,"
        "register_days_range," + ",".join(f"onehot_feat{number}" for number in range(18)),
        '0,full_active,0,-124,1,7,"(0,10]",12,"[10,100)",2,"[1,5)",800,730+,' + "1," * 17,
    ]
    download.add("data/user_features_pure.csv", users)


def test_kuairand_keeps_the_last_14_days_and_splits_at_beijing_midnight(download):
    add_kuairand(download)
    tables = download.convert("kuairand")
    assert tables.events["item", "split", "label/click", "label/long_view", "label/like", "label/profile"].rows() == [
        ("1", "train", 1, 0, 1, 0),
        ("0", "train", 0, 0, 0, 1),
        ("0", "train", 1, 1, 0, 0),
        ("1", "valid", 0, 0, 0, 0),
        ("0", "valid", 0, 0, 0, 0),
        ("1", "test", 1, 0, 0, 1),
    ]
    assert tables.items["id", "shop", "feature/tag", "feature/video_duration"].rows() == [
        ("0", "70", "3", 8000),
        ("1", "71", "20,43", None),
    ]
    assert tables.users["id", "feature/fans_user_num", "feature/onehot_feat17"].rows() == [("0", 12, None)]


def test_kuairand_can_keep_the_whole_standard_log(download):
    add_kuairand(download)
    events = download.convert("kuairand", "--whole-log").events
    assert events["split"].to_list() == ["train"] * 5 + ["valid"] * 2 + ["test"]


def person(age=30, education="10th grade", marital_status="Divorced", income="- 50000."):
    unknown = "Not in universe"
    cells = [age, "Private", 4, 34, education, 0, unknown, marital_status, "Construction", "Sales", "White"]
    cells += ["All other", "Female", unknown, unknown, "Full-time schedules", 0, 0, 150, "Single", unknown, unknown]
    cells += ["Householder", "Householder", 1234.56, "?", "?", "?", "Yes", "?", 6, unknown, "Peru", "Cuba", "Canada"]
    cells += ["Foreign born- Not a citizen of U S ", 0, unknown, 2, 52, 95, income]
    return ", ".join(map(str, cells))


def test_census_labels_people_and_keeps_the_labels_out_of_the_inputs(download):
    train = [
        person(20, "Some college but no degree", "Never married"),
        person(21, "Associates degree-occup /vocational", income="50000+."),
        person(22, "Prof school degree (MD DDS DVM LLB JD)"),
    ]
    download.add("census-income.data", [*train, ""])
    download.add("census-income.test.gz", [person(23, income="50000+."), person(24), person(25)])
    events = download.convert("census").events
    assert events["scene/age", "split", "label/high_income", "label/never_married"].rows() == [
        (20, "train", 0, 1),
        (21, "train", 1, 0),
        (22, "train", 0, 0),
        (23, "valid", 1, 0),
        (24, "test", 0, 0),
        (25, "valid", 0, 0),
    ]
    assert events["scene/dividends", "scene/birth_country", "scene/weeks_worked"].row(0) == (150, "Canada", 52)
    inputs = {name.removeprefix("scene/") for name in events.columns if name.startswith("scene/")}
    assert len(inputs) == 38
    assert not inputs & {"education", "marital_status", "income", "instance_weight"}
    assert download.read("config-college.yaml").events["label/college"].to_list() == [0, 1, 1, 0, 0, 0]


def add_reviews(download, name):
    bought = [("ann", "B3", 9), ("ann", "B2", 5), ("ann", "B1", 5), ("ann", "007", 1)]
    bought += [("bo", "B1", 20), ("bo", "B2", 21), ("bo", "007", 22)]
    reviews = [
        {"reviewerID": user, "asin": asin, "overall": 5.0, "unixReviewTime": 1_300_000_000 + day * 86_400}
        for user, asin, day in bought
    ]
    download.add(name, map(json.dumps, reviews))


def test_amazon_holds_out_each_users_last_two_purchases(download):
    add_reviews(download, "reviews_Beauty_5.json.gz")
    products = [
        {"asin": "007", "title": "Ann's Wash &amp; Go", "categories": [["Beauty", "Hair Care", "Hair Oils & Gels"]]},
        {"asin": "B1", "brand": "Lumi&egrave;re", "salesRank": {"Beauty": 5}, "categories": [["Beauty", "Men's"]]},
        {"title": "Comb", "asin": "B2", "categories": [["Beauty"]]},
        {"asin": "B9", "title": "Never reviewed"},
    ]
    download.add("meta_Beauty.json.gz", map(repr, products))
    tables = download.convert("amazon")
    assert tables.events["user", "item", "split", "time"].rows() == [
        ("ann", "007", "train", milliseconds("2014-07-20")),
        ("ann", "B2", "train", milliseconds("2014-07-21")),
        ("bo", "B1", "train", milliseconds("2014-07-21")),
        ("ann", "B1", "valid", milliseconds("2014-07-22")),
        ("bo", "B2", "valid", milliseconds("2014-07-22")),
        ("ann", "B3", "test", milliseconds("2014-07-23")),
        ("bo", "007", "test", milliseconds("2014-07-23")),
    ]
    assert tables.events["query"].gather([0, 2]).to_list() == ["hair care oils gels", "men's"]
    assert tables.items["id", "title", "brand", "category", "top_category"].rows() == [
        ("007", "Ann's Wash & Go", None, "Hair Oils & Gels", "Hair Care"),
        ("B1", None, "Lumière", "Men's", "Men's"),
        ("B2", "Comb", None, None, None),
    ]
    assert "query" not in download.read("config-feed.yaml").events.columns


def test_amazon_never_runs_a_metadata_line(download, tmp_path):
    add_reviews(download, "reviews_Toys_5.json")
    download.add("meta_Toys.json", ["{'asin': 'B1', 'title': open('ran', 'w').name}"])
    done = download.run("amazon", "--category", "Toys")
    assert done.returncode == 2
    assert "meta_Toys.json, line 1" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("layout", "options"), [("{}_lite/train.jsonl", []), ("{}/train.jsonl", ["--full"]), ("{}.jsonl", [])]
)
def test_kuaisearch_gives_a_row_for_each_item_shown(download, layout, options):
    def search(number, shown, clicked, purchased, split):
        lists = {"impressed_item_ids": shown, "clicked_item_ids": clicked, "purchased_item_ids": purchased}
        return {"user_id": 1, "session_id": number, **lists, "time_index": 10 * number, "query": "茶杯", "split": split}

    def item(number, brand, leaf):
        levels = {f"category_level{level}_name": name for level, name in enumerate(["家居", "杯子", leaf], 1)}
        return {"item_id": number, "item_title": "陶瓷杯", "brand_id": 4, "brand_name": brand, "seller_id": 8, **levels}

    profile = {"gender": "F", "age_bucket": "18-23", "fre_country": "中国", "fre_province": "云南", "fre_city": "大理"}
    files = {
        "recall": [
            search(1, [5, 6, 7], [7, 5], [7], "train"),
            search(2, [], [], [], "train"),
            search(3, [6], [], [], "train"),
            search(4, [7, 6], [6], [], "test"),
        ],
        "items": [item(5, "青山", "茶杯"), item(6, "其他/other", "UNKNOWN"), item(7, "无品牌", "茶杯")],
        "users": [{"user_id": 1, **profile}],
    }
    for name, rows in files.items():
        download.add(layout.format(name), (json.dumps(row, ensure_ascii=False) for row in rows))
    tables = download.convert("kuaisearch", *options)
    assert tables.events["request", "item", "label/click", "label/purchase", "split"].rows() == [
        ("1", "5", 1, 0, "train"),
        ("1", "6", 0, 0, "train"),
        ("1", "7", 1, 1, "train"),
        ("3", "6", 0, 0, "valid"),
        ("4", "7", 0, 0, "test"),
        ("4", "6", 1, 0, "test"),
    ]
    assert tables.events["query", "time"].row(0) == ("茶杯", milliseconds("2025-01-01 00:00:10"))
    assert tables.items["brand", "category"].rows() == [("青山", "茶杯"), (None, "杯子"), (None, "茶杯")]
    assert tables.users["id", "feature/age_bucket"].rows() == [("1", "18-23")]
