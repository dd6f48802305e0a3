import pytest

from tfrec.errors import UserError

LOG = "item,user\n17850.0,u\n007,v\n7,\n"


def test_an_items_file_keeps_its_order_and_misses_are_counted(read, write):
    write("items.csv", "SKU,name,colour,price,stock\n9,Lamp,,3,no\n007,Mug,red,,\n,Total,,3,\n17850,,,1.5,yes\n")
    items = {"path": "items.csv", "id": "sku", "title": ["name", "colour"], "price": "price", "available": "stock"}
    tables = read(LOG, {"items": items})
    assert tables.items.columns == ["id", "title", "price", "available", "listed"]
    assert tables.items.rows() == [
        ("9", "Lamp", 3.0, False, True),
        ("007", "Mug red", None, True, True),
        ("17850", None, 1.5, True, True),
    ]
    assert tables.users is None
    assert "Dropped 1 row of items with no ID" in tables.notes[1]
    assert "lacks 1 item, such as '7'" in tables.notes[2] and "leading zeros" in tables.notes[2]


def test_details_in_the_log_never_come_from_test_rows_if_others_exist(read):
    tables = read(
        "item,user,t,price,city,split\nnew,w,9,1,Rome,test\na,u,9,99,Oslo,test\nb,v,2,5,Bern,valid\na,u,3,20,Kyiv,train\na,u,1,10,Riga,train\n",
        {"items": {"price": "price"}, "users": {"features": {"city": "category"}}},
        user="user",
        time="t",
        split="split",
    )
    assert tables.items.rows() == [("b", 5.0, True), ("a", 20.0, True), ("new", 1.0, False)]
    assert tables.users.rows() == [("v", "Bern", True), ("u", "Kyiv", True), ("w", "Rome", False)]


def test_any_labelled_table_needs_no_items(read):
    tables = read("y\n" + "0\n1\n" * 5, {"stages": ["ranker"], "tasks": {"y": {"column": "y"}}}, item=None)
    assert tables.items is None
    assert tables.events.columns == ["label/y", "split"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("item\n7\n8\n7.0\n", r"items.csv, row 4, column 'item': duplicate item ID '7', first seen in .*row 2"),
        ("item\nsku-7\n", r"No item of .*log.csv is in .*items.csv.*'17850'.*'sku-7'"),
    ],
)
def test_catalogues_that_cannot_be_joined(read, write, items, message):
    write("items.csv", items)
    with pytest.raises(UserError, match=message):
        read(LOG, {"items": {"path": "items.csv"}})


def test_users_need_a_user_column(read):
    with pytest.raises(UserError, match=r"needs events\.user"):
        read(LOG, {"users": {"path": "users.csv"}})
