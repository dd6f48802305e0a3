"""KuaiRand-Pure to tables: a video feed's standard log, split by day."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
from recipe import command_line, find, write

LOGS = ("log_standard_4_08_to_4_21_pure.csv", "log_standard_4_22_to_5_08_pure.csv")
LAST_14_DAYS_FROM = 20220425
VALID_FROM, TEST_FROM = (datetime(2022, 5, day, tzinfo=ZoneInfo("Asia/Shanghai")) for day in (4, 6))

TASKS = {"click": "is_click", "long_view": "long_view", "like": "is_like", "profile": "is_profile_enter"}
# Too rare for the default tasks, but kept for configs that want them.
RARE_ACTIONS = ("is_follow", "is_comment", "is_forward", "is_hate")

CONFIG = {
    "events": {
        "path": "events.parquet",
        "user": "user_id",
        "item": "video_id",
        "time": "time_ms",
        "split": "split",
        "features": {"tab": "category"},
    },
    "items": {
        "path": "items.parquet",
        "id": "video_id",
        "shop": "author_id",
        "features": {"tag": "tags", "video_type": "category", "upload_type": "category", "upload_dt": "time"}
        | dict.fromkeys(["video_duration", "server_width", "server_height"], "number")
        | dict.fromkeys(["music_id", "music_type"], "category"),
    },
    "users": {
        "path": "users.parquet",
        "id": "user_id",
        "features": dict.fromkeys(
            ["user_active_degree", "is_lowactive_period", "is_live_streamer", "is_video_author"], "category"
        )
        | dict.fromkeys(["follow_user_num", "fans_user_num", "friend_user_num", "register_days"], "number")
        | {f"onehot_feat{number}": "category" for number in range(18)},
    },
    "tasks": {task: {"column": column} for task, column in TASKS.items()},
}


def read_events(download: Path, whole_log: bool) -> pl.LazyFrame:
    log = pl.scan_csv([find(download, name)[0] for name in (LOGS if whole_log else LOGS[1:])])
    if not whole_log:
        log = log.filter(pl.col("date") >= LAST_14_DAYS_FROM)
    # By `time_ms`, because `date` can turn before midnight and would let the splits overlap in time.
    split = (
        pl.when(pl.col("time_ms") >= TEST_FROM.timestamp() * 1000)
        .then(pl.lit("test"))
        .when(pl.col("time_ms") >= VALID_FROM.timestamp() * 1000)
        .then(pl.lit("valid"))
        .otherwise(pl.lit("train"))
    )
    events = log.select("user_id", "video_id", "time_ms", "tab", *TASKS.values(), *RARE_ACTIONS, split=split)
    return events.sort("time_ms", maintain_order=True)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--whole-log", action="store_true", help="all 31 days, not the last 14")
    arguments = parser.parse_args()
    download = arguments.download
    # video_features_statistic_pure.csv is left out: its averages include the test days.
    items, users = (find(download, f"{name}_pure.csv")[0] for name in ("video_features_basic", "user_features"))
    tables = {
        "events": read_events(download, arguments.whole_log),
        "items": pl.scan_csv(items, infer_schema_length=None, schema_overrides={"tag": pl.String}),
        "users": pl.scan_csv(users, infer_schema_length=None),
    }
    write(arguments.out, tables, {"config": CONFIG})


if __name__ == "__main__":
    main()
