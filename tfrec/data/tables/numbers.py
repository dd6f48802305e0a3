"""Numbers as people write them: 1,234.50 and 1.234,50 and € 12."""

import polars as pl

from tfrec.data.tables.values import NO_VALUE, blank_out, per_distinct, reject, to_text

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|元|USD|EUR|GBP|CNY|RMB|JPY|CHF)"


def to_number(column: pl.Series, decimal: str | None = None, commas_likely: bool = False) -> pl.Series:
    """Finite Float64 or null. `commas_likely` says that the file's separator hints at decimal commas."""
    if column.dtype == pl.Duration:
        column = column.dt.total_milliseconds() / 1000
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        numbers = column.cast(pl.Float64)
    else:
        numbers = per_distinct(to_text(column, NO_VALUE), lambda text: _parse(text, decimal, commas_likely))
    return blank_out(numbers, ~numbers.is_finite())


def _parse(text: pl.Series, decimal: str | None, commas_likely: bool) -> pl.Series:
    bare = (
        text.str.normalize("NFKC")
        # Spreadsheets show no money as a dash beside the currency.
        .str.replace(rf"^-\s*{_CURRENCY}$|^{_CURRENCY}\s*-$", "0")
        .str.replace(rf"\s*{_CURRENCY}\s*", "")
        .str.replace_all(r"[\s'’](\d{3})", "$1")
        .str.replace(r"^\((.*)\)$|^−(.*)$|^(.*\d)-$", "-$1$2$3")
    )
    scale = bare.str.ends_with("%").cast(pl.Float64) * 99 + 1
    bare = bare.str.replace(r"\s*%$", "")
    with_point, with_comma = _read(bare, point=".", group=","), _read(bare, point=",", group=".")
    reject(
        with_point.is_null() & with_comma.is_null(), "is not a number. If it means none, add it to {section}.missing."
    )
    if decimal is None:
        if not with_point.has_nulls() and not with_comma.has_nulls():
            doubtful = (with_point != with_comma) & (bare.str.contains(",") | commas_likely)
            reject(doubtful, 'could have a decimal mark or a thousands mark. Set {section}.decimal to "." or ",".')
        decimal = "," if with_comma.null_count() < with_point.null_count() else "."
    numbers = with_point if decimal == "." else with_comma
    reject(numbers.is_null(), f"is not a number with the decimal mark {decimal!r} ({{section}}.decimal).")
    return numbers / scale


def _read(text: pl.Series, point: str, group: str) -> pl.Series:
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}(?:[{point}]\d*)?$")
    plain = text.str.replace_all(group, "", literal=True).str.replace(point, ".", literal=True)
    return blank_out(plain.cast(pl.Float64, strict=False), text.str.contains(group, literal=True) & ~grouped)
