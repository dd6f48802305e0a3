"""Columns of IDs, categories, text, tags and flags, from whatever type the file gave them."""

from collections.abc import Callable

import polars as pl

# What databases, analytics and data frames write for nothing. The freer a column's values, the fewer are safe to
# assume: `NA` is no number, but it is a country, and `none` is a possible query.
NO_TEXT = ["", "NULL", "\\N", "(not set)"]
NO_CATEGORY = [*NO_TEXT, "null", "NaN", "nan", "N/A", "#N/A", "#NV", "<NA>"]
NO_ID = [*NO_CATEGORY, "NA", "n/a", "None", "undefined", "-"]
NO_VALUE = [*NO_ID, "none", "na", "NaT", "--", "–", "—", "?"]

FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "是", "ja", "wahr", "oui", "vrai", "sí", "si"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n", "否", "nein", "falsch", "non", "faux"], False),
}
TAG_SEPARATORS = "|;,，、"
_PADDING = " \0\t\r\n\u00a0\u3000\u200b\ufeff"
_LARGEST_EXACT = {pl.Float32: 2.0**24, pl.Float64: 2.0**53}


class BadValueError(Exception):
    """A value that cannot play its role. `problem` continues "The value ...", and `{section}` is the config section."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.problem = row, problem


def reject(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise BadValueError(bad.arg_true()[0], problem)


def per_distinct(column: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Converts each distinct value once: logs repeat their values, and string operations are the slow part."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    try:
        converted = convert(distinct)
    except BadValueError as error:
        raise BadValueError((column == distinct[error.row]).arg_true()[0], error.problem) from None
    if converted.equals(distinct, check_dtypes=True):
        return column
    if distinct.is_empty():
        return pl.Series(column.name, [], converted.dtype).extend_constant(None, len(column))
    return column.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def blank_out(column: pl.Series, blank: pl.Series) -> pl.Series:
    return pl.select(pl.when(~blank).then(column)).to_series()


def to_text(column: pl.Series, missing: list[str] = NO_TEXT) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        column = column.list.join(" ")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        reject(column.is_not_null(), "is a list where one value is needed. For a feature, use the type `tags`.")
        return pl.Series(column.name, [None] * len(column), pl.String)
    if column.dtype == pl.Duration:
        column = column.dt.to_string()
    if column.dtype.is_float():
        column = column.fill_nan(None)
    text = column.cast(pl.String).str.strip_chars(_PADDING)
    return blank_out(text, text.is_in(missing))


def to_repeated_text(column: pl.Series) -> pl.Series:
    """`to_text` without a copy of a long column that needs no change."""
    return per_distinct(column, to_text) if column.dtype == pl.String else to_text(column)


def to_category(column: pl.Series, missing: list[str] = NO_CATEGORY) -> pl.Series:
    """Text in which 9.0 is "9", since one blank turns a data frame's whole column of integers into floats."""
    return _per_plain_value(column, lambda values: _as_category(values, missing))


def to_name(column: pl.Series) -> pl.Series:
    """A category whose spellings that look alike are one: accents as macOS stores them, and no-break spaces."""
    return _per_plain_value(
        column, lambda values: _as_category(values, NO_CATEGORY).str.normalize("NFC").str.replace_all("\u00a0", " ")
    )


def _per_plain_value(column: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    return convert(column) if column.dtype.is_nested() or column.dtype == pl.Null else per_distinct(column, convert)


def _as_category(values: pl.Series, missing: list[str]) -> pl.Series:
    # Exports write ="007" or '007, so that spreadsheets keep the zeros.
    text = to_text(values, missing).str.replace(r"""^="(.*)"$|^'(\d+)$""", "$1$2")
    # In text, three zeros could be thousands.
    zeros = r"[.,](?:00?|0{4,})" if values.dtype == pl.String else r"\.0+"
    return text.str.replace(rf"^(-?\d+){zeros}$", "$1")


def to_id(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer():
        return column.cast(pl.String)
    rounded = "is an ID that was rounded when it was stored as a number. Export the column as text."
    if limit := _LARGEST_EXACT.get(type(column.dtype)):  # type: ignore[arg-type]
        reject(column.fill_nan(None).abs() >= limit, rounded)
    if column.dtype.is_nested():
        reject(column.is_not_null(), "is not one ID. Export one row for each item, or lists of plain IDs.")
    ids = to_category(column, NO_ID)
    reject(ids.str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d+$"), rounded)
    return ids


def to_flag(column: pl.Series, advice: str = "") -> pl.Series:
    problem = f"is not 0 or 1, true or false, yes or no.{advice}"
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(None)
        reject((numbers != 0) & (numbers != 1), problem)
        return numbers == 1
    if column.dtype == pl.Boolean:
        return column
    words = to_category(column, NO_VALUE).str.to_lowercase()
    flags = words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
    reject(flags.is_null() & words.is_not_null(), problem)
    return flags


def to_list(column: pl.Series, separator: str | None) -> pl.Series:
    """A list column as it is; text such as `a|b` or `["a", "b"]` split into one."""
    if isinstance(column.dtype, pl.Array):
        return column.arr.to_list()
    if isinstance(column.dtype, pl.List):
        return column
    text = to_category(column)
    bracketed = text.str.contains(r"(?s)^[\[{].*[\]}]$")
    if bracketed.all() and bracketed.any():
        parts = text.str.replace_all(r"^[\[{]|[\]}]$", "").str.extract_all(r""""[^"]*"|'[^']*'|[^,\s][^,]*""")
        return parts.list.eval(pl.element().str.strip_chars("\"' "))
    # The rarer characters go first: commas also occur inside tags that are separated by bars.
    separator = separator or next((each for each in TAG_SEPARATORS if text.str.contains(each, literal=True).any()), ",")
    return text.str.split(separator)


def map_elements(lists: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Converts the elements of a list column, and drops those that are missing."""
    flat = pl.DataFrame({"value": lists}).with_row_index("row").explode("value")
    try:
        flat = flat.with_columns(value=convert(flat["value"]))
    except BadValueError as error:
        raise BadValueError(flat["row"][error.row], error.problem) from None
    grouped = flat.group_by("row").agg(pl.col("value").drop_nulls())
    rows = pl.DataFrame({"row": pl.int_range(len(lists), dtype=pl.UInt32, eager=True)})
    return rows.join(grouped, on="row", how="left", maintain_order="left")["value"].fill_null([])


def to_tags(column: pl.Series, separator: str | None) -> pl.Series:
    def convert(values: pl.Series) -> pl.Series:
        # The comma joins the tags from here on, so none may stay inside one.
        tags = map_elements(to_list(values, separator), lambda tag: to_name(tag).str.replace_all(r"\s*,\s*", " "))
        return to_text(tags.list.join(","), [""])

    return per_distinct(column, convert) if column.dtype == pl.String else convert(column)


def to_geohash(column: pl.Series) -> pl.Series:
    cells = to_category(column, NO_ID).str.to_lowercase()
    reject(~cells.str.contains("^[0-9b-hjkmnp-z]{1,12}$"), "is not a geohash, such as wx4g0e.")
    return cells
