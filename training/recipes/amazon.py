"""One category of the 2014 Amazon reviews (5-core) to tables. A review stands for a purchase."""

import ast
import gzip
import html
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from recipe import command_line, find, stop, write

LAST_DAY = datetime(2014, 7, 23)
ITEM_COLUMNS = ("asin", "title", "brand", "category", "department", "query")

EVENTS = {"path": "events.parquet", "user": "user_id", "item": "asin", "time": "time", "split": "split"}
ITEMS = {
    "path": "items.parquet",
    "id": "asin",
    "title": "title",
    "category": "category",
    "top_category": "department",
    "brand": "brand",
}
CONFIGS = {
    "config": {"events": EVENTS | {"query": "query"}, "items": ITEMS},
    "config-feed": {"events": EVENTS, "items": ITEMS},
}


def lines(path: Path) -> Iterator[str]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        yield from filter(str.strip, file)


def read_reviews(path: Path) -> pl.DataFrame:
    rows = [(review["reviewerID"], review["asin"], review["unixReviewTime"]) for review in map(json.loads, lines(path))]
    return pl.DataFrame(rows, ["user_id", "asin", "reviewed_at"], orient="row")


def plain(text: str | None) -> str | None:
    return " ".join(html.unescape(text or "").split()) or None


def item_row(product: dict[str, Any]) -> tuple[str | None, ...]:
    # A path starts with the set's own name, such as Beauty, which tells no two items apart.
    path = [html.unescape(name) for name in (product.get("categories") or [[]])[0][1:]]
    query = " ".join(dict.fromkeys(re.findall(r"\w[\w'-]*", " ".join(path).lower())))
    category, department = (path[-1], path[0]) if path else (None, None)
    title, brand = plain(product.get("title")), plain(product.get("brand"))
    return product["asin"], title, brand, category, department, query or None


def read_items(path: Path, reviewed: set[str]) -> pl.DataFrame:
    rows = []
    for number, line in enumerate(lines(path), 1):
        # Parsing is slow, and most products have no review in the 5-core set.
        asin = re.match(r"\{'asin': '(\w+)'", line)
        if asin and asin[1] not in reviewed:
            continue
        try:
            # The lines are Python literals, not JSON. literal_eval reads them without running anything.
            product = ast.literal_eval(line)
        except (ValueError, SyntaxError):
            stop(f"{path}, line {number}: not a Python literal. This recipe reads the 2014 release.")
        rows.append(item_row(product))
    items = pl.DataFrame(rows, dict.fromkeys(ITEM_COLUMNS, pl.String), orient="row")
    return items.filter(pl.col("asin").is_in(list(reviewed))).unique("asin", keep="first", maintain_order=True)


def leave_last_out(reviews: pl.DataFrame) -> pl.DataFrame:
    """Each user's last review is test, and the one before is valid. Reviews of one day keep the file's order.

    Times are made up, a day apart and ending on one day for all, so that no held-out row precedes a training row.
    """
    later = (pl.len() - 1 - pl.int_range(pl.len())).over("user_id")
    events = reviews.sort("reviewed_at", maintain_order=True).with_columns(later=later)
    return events.with_columns(
        time=pl.lit(LAST_DAY) - pl.duration(days="later"),
        split=pl.col("later").replace_strict({0: "test", 1: "valid"}, default="train"),
    ).sort("time", "user_id")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--category", default="Beauty", help="as in the files' names, such as Toys_and_Games")
    arguments = parser.parse_args()
    reviews_file, products_file = (
        find(arguments.download, f"{name}.json.gz", f"{name}.json")[0]
        for name in (f"reviews_{arguments.category}_5", f"meta_{arguments.category}")
    )
    reviews = read_reviews(reviews_file)
    items = read_items(products_file, set(reviews["asin"]))
    events = leave_last_out(reviews).join(items, on="asin", how="left", maintain_order="left")
    events = events.select("user_id", "asin", "time", "query", "split")
    write(arguments.out, {"events": events.lazy(), "items": items.drop("query").lazy()}, CONFIGS)


if __name__ == "__main__":
    main()
