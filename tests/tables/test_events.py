import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec.errors import UserError

HOUR = 3_600_000
CLICK = {"tasks": {"click": {"column": "click"}}}
TYPED = {"user": "user", "time": "time", "type": "event", "impression": "view", "time_format": "milliseconds"}
CART = {"tasks": {"cart": {"column": "event", "equals": "cart"}}}


def test_roles_labels_and_features(read):
    tables = read(
        "item,user,t,slot,grade,kind,paid_at,tab,shown,split\n"
        "a,u,1700000000,1,3,Buy,1700000060,9.0,1.5,train\n"
        "b,,1700000001,,1,,,,,train\n"
        "b,u,1700000002,2,0,buy,,x,2,VALIDATION\n",
        user="user",
        time="t",
        position="slot",
        split="split",
        features={"tab": "category"},
        candidate_features={"shown": "number"},
        config={
            "tasks": {
                "good": {"column": "grade", "at_least": 2},
                "buy": {"column": "kind", "equals": "buy", "given": "good", "known_at": "paid_at"},
            }
        },
    )
    assert tables.events.to_dict(as_series=False) == {
        "item": ["a", "b", "b"],
        "user": ["u", None, "u"],
        "time": [1700000000000, 1700000001000, 1700000002000],
        "position": [1, None, 2],
        "label/good": [1, 0, 0],
        "label/buy": [1, 0, 1],
        "known/buy": [1700000060000, None, None],
        "scene/tab": ["9", None, "x"],
        "candidate/shown": [1.5, None, 2],
        "split": ["train", "train", "valid"],
    }
    assert (tables.events["position"].dtype, tables.events["label/buy"].dtype) == (pl.Int32, pl.Int8)
    assert tables.notes == ["Task buy is positive without good, its `given`, in 1 row."]


def test_every_dropped_row_is_counted(read):
    tables = read(
        "item,t,bot\na,2026-01-02,no\n,2026-01-02,no\nc,,no\nd,2026-01-02,yes\ne,2026-01-02,yes\nf,2026-01-03,no\n",
        time="t",
        where={"bot": False},
    )
    assert tables.events["item"].to_list() == tables.source["item"].to_list() == ["a", "f"]
    assert tables.notes[:3] == [
        "Dropped 2 rows of events that fail events.where.bot (the first: log.csv, row 5).",
        "Dropped 1 row of events with no item in column 'item' (the first: log.csv, row 3).",
        "Dropped 1 row of events with no time in column 't' (the first: log.csv, row 4).",
    ]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"n": {"at_least": 2, "at_most": 3}}, "bc"),
        ({"n": {"not_equals": ["", 1]}}, "bc"),
        ({"n": [1, 3]}, "ac"),
        ({"t": {"since": "2026-01-02", "before": "2026-01-04"}}, "bc"),
    ],
)
def test_row_filter(read, where, kept):
    log = "item,n,t\na,1,2026-01-01\nb,2,2026-01-02\nc,3.0,2026-01-03\nd,,2026-01-04\n"
    assert "".join(read(log, where=where).events["item"]) == kept


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,train\nb,2,train\n", r"log.csv, row 3, column 'click': '2' is not 0 or 1.*tasks.click.at_least"),
        ("a,1,train\nb,1,train\nc,0,valid\n", "one class.*leave `tasks` out"),
        ("a,0,test\nb,1,valid\n", "no training rows"),
        ("a,0,train\nb,1,holdout\n", "'holdout' is not train, valid or test"),
        (",0,train\n", "no rows are left"),
    ],
)
def test_logs_that_cannot_be_trained_on(read, rows, message):
    with pytest.raises(UserError, match=message):
        read("item,click,split\n" + rows, CLICK, split="split")


def test_a_label_cannot_be_a_feature(read):
    with pytest.raises(UserError, match="both the label"):
        read("item,click\na,1\n", CLICK, features={"click": "category"})


typed_rows = st.tuples(st.sampled_from(["u", "v", None]), st.sampled_from("ab"), st.integers(0, 6), st.booleans())


@given(st.lists(typed_rows, max_size=25))
def test_actions_label_the_latest_impression_within_the_window(read, drawn):
    both_classes = [("w", "a", 0, True), ("w", "a", 0, False), ("w", "b", 0, True)]
    rows = [(user, item, hour * HOUR, "view" if shown else "cart") for user, item, hour, shown in both_classes + drawn]
    views = [row for row in rows if row[3] == "view"]
    expected = [None] * len(views)
    for user, item, time, _ in sorted((row for row in rows if row[3] == "cart" and row[0]), key=lambda row: -row[2]):
        fitting = [
            (view[2], index)
            for index, view in enumerate(views)
            if view[:2] == (user, item) and 0 <= time - view[2] <= 2 * HOUR
        ]
        if fitting:
            expected[max(fitting)[1]] = time

    log = pl.DataFrame([*rows, ("x", "a", 9 * HOUR, "view")], schema=["user", "item", "time", "event"], orient="row")
    events = read(log, CART, window_hours=2, **TYPED).events[:-1]
    assert events["known/cart"].to_list() == expected
    assert events["label/cart"].to_list() == [time is not None for time in expected]


def test_an_action_prefers_its_own_request_and_strays_are_counted(read):
    tables = read(
        "user,request,item,time,event\n"
        "u,r1,a,1,view\nu,r2,a,2,view\n,r3,a,3,view\nu,r4,b,9,view\n"
        "u,r1,a,4,cart\n,r3,a,5,cart\nu,,c,6,cart\nu,,a,7,scroll\n",
        CART,
        request="request",
        **TYPED,
    )
    assert tables.events["known/cart"].to_list() == [4, None, 5, None]
    assert tables.notes[0].startswith("Dropped 1 of 3 cart events")
    assert "'scroll'" in tables.notes[1]


def test_one_table_per_event_type(read, write):
    write("views.csv", "user,item,time,tab\nu,a,1,x\nu,b,1,x\nu,c,9,y\n")
    write("carts.parquet", pl.DataFrame({"user": ["u"], "sku": ["b"], "time": [5]}))
    path = {"view": "views.csv", "cart": "carts.parquet"}
    events = read(None, CART, path=path, rename={"sku": "item"}, features={"tab": "category"}, **TYPED).events
    assert events["label/cart"].to_list() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "log"),
    [
        (
            "log.jsonl",
            '{"item": [7, 8, 9], "click": [8, 5], "price": [1, 2, 3]}\n'
            '{"item": [], "click": [], "price": []}\n{"item": [8, 7], "click": [7], "price": null}\n',
        ),
        ("log.csv", 'item,click,price\n"[7, 8, 9]","[8, 5]","[1, 2, 3]"\n[],[],[]\n"[8, 7]",[7],\n'),
        ("log.csv", "item,click,price\n7|8|9,0|1|0,1|2|3\n8|7,0|1,\n"),
    ],
)
def test_lists_unfold_to_impressions(read, name, log):
    tables = read(log, CLICK, path=name, lists=True, candidate_features={"price": "number"})
    assert tables.events.drop("split").rows() == [
        ("7", "1", 1, 0, 1.0),
        ("8", "1", 2, 1, 2.0),
        ("9", "1", 3, 0, 3.0),
        ("8", "2", 1, 0, None),
        ("7", "2", 2, 1, None),
    ]
    assert tables.source["item"].to_list() == tables.events["item"].to_list()


def test_item_details_in_lists_go_to_their_items(read):
    log = pl.DataFrame({"item": [[7, 8]] * 9, "title": [["Mug", "Lamp"]] * 9})
    assert read(log, {"items": {"title": "title"}}).items.rows() == [("7", "Mug", True), ("8", "Lamp", True)]


def test_lists_out_of_step_are_refused(read):
    with pytest.raises(UserError, match=r"row 2, column 'price'.*one value for each ID"):
        read("item,price\n7|8,1\n", lists=True, candidate_features={"price": "number"})


def test_actions_that_follow_no_impression_say_so(read):
    log = "item,user,time,event\n1,a,2026-01-01,view\n2,a,2026-01-02,view\n1,b,2026-01-01,cart\n"
    tasks = {"tasks": {"cart": {"column": "event", "equals": "cart"}}}
    with pytest.raises(UserError, match="no 'cart' row follows a 'view' row"):
        read(log, tasks, user="user", time="time", type="event", impression="view")


def test_a_label_cannot_describe_the_item(read):
    config = {"items": {"features": {"click": "number"}}, "tasks": {"click": {"column": "click"}}}
    with pytest.raises(UserError, match="both the label"):
        read("item,click\n1,0\n2,1\n", config)
