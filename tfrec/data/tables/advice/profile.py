"""What a column's values say about its type."""

import polars as pl

from tfrec.data.tables.advice import names
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.values import TAG_SEPARATORS
from tfrec.errors import UserError

_FEW_VALUES = 10
_ROWS_PER_ID = 20


def try_read(table: RawTable, column: str, kind: str) -> pl.Series | None:
    """The column as `kind`, or None if it is not one or is all blank."""
    try:
        values = table.read(column, kind)
    except UserError:
        return None
    return values if values.count() else None


def fits(table: RawTable, column: str, kind: str) -> bool:
    """Whether the column is meant as a `kind`. The user may have yet to say how it is written, or to mend a cell."""
    filled = table.take(table.frame[column].is_not_null())
    rows = pl.int_range(filled.frame.height, eager=True)
    samples = [filled.take(rows.gather_every(3 * (len(rows) // 60 + 1), offset)) for offset in range(3)]
    settled = [{}, {"time_format": "day_first", "decimal": "."}, {"time_format": "excel"}]
    readable = [
        any(try_read(sample.with_settings(each), column, kind) is not None for each in settled)
        for sample in samples
        if sample.frame.height
    ]
    return sum(readable) > len(readable) / 2


def candidates(table: RawTable, columns: list[str], patterns: list[str]) -> list[str]:
    """The columns that are named like a role, likeliest first. Those that are mostly blank come last."""
    named = names.named_like(columns, patterns)
    return sorted(named, key=lambda column: table.frame[column].count() < table.frame.height / 2)


def holds_id_lists(column: pl.Series) -> bool:
    """Without brackets, only the name tells the list `1|2|3` from one ID with bars in it."""
    if column.dtype == pl.String and names.named_like([column.name], [names.LISTS]):
        return holds_lists(column) or column.str.contains(f"[{TAG_SEPARATORS}]").sum() > column.count() / 2
    return holds_lists(column)


def holds_lists(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return bool(column.count()) and column.str.contains(r"^\s*(\[.*\])?\s*$").all()
    return column.dtype in (pl.List, pl.Array)


def feature_type(table: RawTable, column: str) -> tuple[str, str | None]:
    """The likeliest type, and the reason to leave the column out if there is one."""
    cells = table.frame[column]
    if holds_lists(cells):
        return "tags", None if try_read(table, column, "tags") is not None else "it holds no plain values"
    values = try_read(table, column, "category")
    if values is None:
        return "category", "it is empty"
    kind = _scalar_type(table, column, values.drop_nulls())
    if names.mentions(column, names.PERSONAL):
        return kind, "it looks like personal data"
    if values.n_unique() == 1:
        return kind, "it has one value"
    if kind == "category" and values.n_unique() > max(_FEW_VALUES, 0.9 * values.count()):
        return kind, "nearly every row has its own value"
    is_id = table.section == "events" and kind == "category" and names.mentions(column, names.IDS)
    if is_id and values.n_unique() > max(_FEW_VALUES, values.count() / _ROWS_PER_ID):
        return kind, "it is an ID whose values are too rare to learn from"
    if (
        kind == "number"
        and len(values) > _FEW_VALUES
        and values.cast(pl.Int64, strict=False).diff().slice(1).eq_missing(1).all()
    ):
        return kind, "it numbers the rows"
    return kind, None


def holds_times(table: RawTable, column: str) -> bool:
    """A number is only a time if it is named like one and is too large to be a duration or a flag."""
    cells = table.frame[column]
    if not cells.dtype.is_temporal() and fits(table, column, "number"):
        numbers = try_read(table, column, "number")
        if not names.mentions(column, names.TIMES) or numbers is None or (numbers < 10**7).any():
            return False
    return fits(table, column, "time")


def holds_unread_times(column: pl.Series) -> bool:
    """Whether text has enough digits to be dates."""
    return column.dtype == pl.String and column.str.contains(r"(\d\D*){7}").all()


def holds_times_of_day(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.contains(r"(?i)^\s*\d\d?:\d\d[\d:.,]*\s*([ap]m)?\s*$").sum() > len(column) / 2
    return column.dtype == pl.Time


def _scalar_type(table: RawTable, column: str, values: pl.Series) -> str:
    if holds_times(table, column):
        return "time"
    if names.mentions(column, "geo_?hash") and fits(table, column, "geohash"):
        return "geohash"
    if (
        names.mentions(column, "tags?|genres|keywords|labels")
        or values.str.contains("|", literal=True).sum() > len(values) / 10
    ):
        return "tags"
    if fits(table, column, "number"):
        is_code = names.mentions(column, names.CODES) or values.str.contains(r"^0\d").any()
        few_integers = (
            values.n_unique() <= min(_FEW_VALUES, len(values) // 10) and values.str.contains(r"^-?\d\d?$").all()
        )
        return "category" if is_code or few_integers else "number"
    wordy = values.str.contains(r"\S+ \S+ \S+|\p{Han}{8}").sum() > len(values) / 2
    return "text" if wordy and values.n_unique() > min(200, len(values) / 2) else "category"


def follows(table: RawTable, column: str, key: str) -> bool | None:
    """Whether rows with the same `key` agree on the column; None if too few keys repeat to tell."""
    rows = pl.DataFrame({"key": table.read(key, "category"), "value": table.frame[column]}).drop_nulls("key")
    # A rare flag is the same in most groups by chance, so only groups with an unusual value count.
    unusual = pl.len().over("value") < pl.len() / 2
    groups = (
        rows.with_columns(unusual=unusual)
        .group_by("key")
        .agg(pl.col("unusual").any(), size=pl.len(), values=pl.col("value").n_unique())
        .filter("unusual", pl.col("size") > 1)
    )
    return None if groups.height < 3 else (groups["values"] > 1).sum() <= 0.02 * groups.height
