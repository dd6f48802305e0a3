"""What the recipes share: their command line, finding a downloaded file, and writing the result."""

import argparse
import sys
from pathlib import Path
from typing import Any, NoReturn

import polars as pl
import yaml


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("download", type=Path, help="the folder that holds the downloaded files, at any depth")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the tables and the config")
    return parser


def stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise SystemExit(2)


def find(download: Path, *patterns: str) -> list[Path]:
    """The files that match the first pattern that has any."""
    for pattern in patterns:
        if files := sorted(path for path in download.rglob(pattern) if path.is_file()):
            return files
    stop(f"{download} holds no {' or '.join(patterns)}. Unpack the download there.")


def write(out: Path, tables: dict[str, pl.LazyFrame], configs: dict[str, dict[str, Any]]) -> None:
    """Writes NAME.parquet for each table and NAME.yaml for each config."""
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        path = out / f"{name}.parquet"
        table.sink_parquet(path)
        print(f"{path}: {pl.scan_parquet(path).select(pl.len()).collect().item():,} rows")
    for name, config in configs.items():
        (out / f"{name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    print(f"Next: tfrec check {out / 'config.yaml'}")
