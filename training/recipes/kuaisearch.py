"""KuaiSearch to tables: a Chinese shop's searches, as one row per impression."""

from datetime import datetime
from pathlib import Path

import polars as pl
from recipe import command_line, find, write

# `time_index` orders the searches but is no clock. It is read as seconds from this made-up start.
START = datetime(2025, 1, 1)
NO_BRAND = r"^(UNKNOWN|无品牌|其[他它](/.*)?)$"

SEARCH_FIELDS = (
    dict.fromkeys(["user_id", "session_id", "time_index"], pl.Int64)
    | dict.fromkeys(["query", "split"], pl.String)
    | dict.fromkeys(["impressed_item_ids", "clicked_item_ids", "purchased_item_ids"], pl.List(pl.Int64))
)
ITEM_FIELDS = dict.fromkeys(["item_id", "seller_id"], pl.Int64) | dict.fromkeys(
    ["item_title", "brand_name", *(f"category_level{level}_name" for level in (1, 2, 3))], pl.String
)
PROFILE = ("gender", "age_bucket", "fre_country", "fre_province", "fre_city")
USER_FIELDS = {"user_id": pl.Int64} | dict.fromkeys(PROFILE, pl.String)

CONFIG = {
    "events": {
        "path": "events.parquet",
        "user": "user_id",
        "item": "item_id",
        "time": "time",
        "query": "query",
        "request": "session_id",
        "split": "split",
    },
    "items": {
        "path": "items.parquet",
        "id": "item_id",
        "title": "title",
        "category": "category",
        "top_category": "department",
        "brand": "brand",
        "shop": "seller_id",
    },
    "users": {"path": "users.parquet", "id": "user_id", "features": dict.fromkeys(PROFILE, "category")},
    "tasks": {"click": {"column": "clicked"}, "purchase": {"column": "purchased", "given": "click"}},
}


def scan(download: Path, name: str, full: bool, fields: dict[str, pl.DataType]) -> pl.LazyFrame:
    """The download has a folder for each table, and the authors' samples are single files."""
    folder = name if full else f"{name}_lite"
    return pl.scan_ndjson(find(download, f"{folder}/*.jsonl", f"{name}.jsonl"), schema=fields)


def impressions(searches: pl.LazyFrame) -> pl.LazyFrame:
    shown = searches.rename({"impressed_item_ids": "item_id"}).explode("item_id").drop_nulls("item_id")
    labels = {
        action: pl.col(f"{action}_item_ids").list.contains(pl.col("item_id")).fill_null(False).cast(pl.Int8)
        for action in ("clicked", "purchased")
    }
    time = pl.lit(START) + pl.duration(seconds="time_index")
    return shown.select("user_id", "session_id", "item_id", "query", "split", time=time, **labels)


def catalogue(items: pl.LazyFrame) -> pl.LazyFrame:
    top, middle, leaf = (pl.col(f"category_level{level}_name").replace("UNKNOWN", None) for level in (1, 2, 3))
    brand = pl.col("brand_name")
    return items.select(
        "item_id",
        "seller_id",
        title="item_title",
        # "Other" and "no brand" would otherwise become key terms that filter results.
        brand=pl.when(~brand.str.contains(NO_BRAND)).then(brand),
        category=pl.coalesce(leaf, middle, top),
        department=top,
    )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--full", action="store_true", help="the full set, not KuaiSearch-Lite")
    arguments = parser.parse_args()
    download, full = arguments.download, arguments.full
    tables = {
        "events": impressions(scan(download, "recall", full, SEARCH_FIELDS)),
        "items": catalogue(scan(download, "items", full, ITEM_FIELDS)),
        "users": scan(download, "users", full, USER_FIELDS),
    }
    write(arguments.out, tables, {"config": CONFIG})


if __name__ == "__main__":
    main()
