"""Times as people write them, as milliseconds since 1970 UTC."""

from contextlib import suppress

import polars as pl

from tfrec.data.tables.values import NO_VALUE, BadValueError, blank_out, per_distinct, reject, to_text
from tfrec.features.statistics import MS_PER_DAY, MS_PER_HOUR

PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
NAMED_FORMATS = [*PER_SECOND, "excel", "day_first", "month_first", "year_first"]

_EXCEL_1970 = 25569
_YEAR_1, YEAR_10000 = -62_135_596_800_000, 253_402_300_800_000
_CLOCK = (
    r"(?i)(?:^|T|\s)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?<utc>Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?(?:\s|$)"
)
# Other ways to write a clock, and what `_CLOCK` takes in their place.
_RESPELLINGS = {
    r"\s*(Uhr|\([A-Za-z ]+ Time\))$": "",
    r"上午\s*([\d:]+)": " $1 AM",
    r"下午\s*([\d:]+)": " $1 PM",
    r"(/\d{4}):": "$1 ",
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",
    "日": "日 ",
}
_ISO = [f"%Y-%m-%d{between}%H:%M:%S%.f{offset}" for between in " T" for offset in ("", "%#z")]
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# Spellings, most of them German, that strptime does not know.
_MONTHS = {
    "Jan": "januar|jänner",
    "Feb": "februar",
    "Mar": "märz?|mrz",
    "May": "mai",
    "Jun": "juni",
    "Jul": "juli",
    "Sep": "sept",
    "Oct": "okt(ober)?",
    "Dec": "dez(ember)?",
}
_CLEAR_DATES = ["%Y %m %d", "%d %B %Y", "%B %d %Y", "%Y %B %d", "%d %B %y", "%B %d %y"]
_ORDERED_DATES = {
    "day_first": ["%d %m %Y", "%d %m %y"],
    "month_first": ["%m %d %Y", "%m %d %y"],
    "year_first": ["%y %m %d"],
}
_UNREADABLE = "is not a time that can be read as it is. Set {section}.time_format, for example to '%d/%m/%Y %H:%M'."


def to_time(column: pl.Series, zone: str, time_format: str | None = None) -> pl.Series:
    """Times that name no zone are in `zone`. `time_format` is one of `NAMED_FORMATS` or a strptime pattern."""
    if column.dtype in (pl.Date, pl.Datetime):
        return _from_datetimes(column, zone)
    if time_format and time_format not in NAMED_FORMATS:
        return _from_pattern(to_text(column, NO_VALUE), zone, time_format)
    if column.dtype.is_numeric():
        numbers = (
            column.cast(pl.Int64, strict=False) if column.dtype.is_integer() else column.cast(pl.Float64).fill_nan(None)
        )
        return _from_numbers(numbers, zone, time_format)
    text = to_text(column, [*NO_VALUE, "0000-00-00", "0000-00-00 00:00:00"])
    if text.str.contains(r"^-?\d+(?:[.,]\d+)?$").all():
        whole = text.cast(pl.Int64, strict=False)
        fractional = whole.null_count() > text.null_count()
        return _from_numbers(text.str.replace(",", ".").cast(pl.Float64) if fractional else whole, zone, time_format)
    if (times := _from_iso(text)) is not None:
        return _from_datetimes(times, zone)
    return per_distinct(text, lambda values: _from_text(values, zone, time_format))


def with_time_of_day(times: pl.Series, clocks: pl.Series, zone: str) -> pl.Series:
    """Completes the times that are a day alone with a column such as `14:05`."""
    text = to_text(clocks, NO_VALUE)
    reject(~text.str.contains(f"^{_CLOCK}$"), "is not a time of day, such as 14:05.")
    since_midnight = per_distinct(text, lambda each: _from_text("1970-01-01 " + each, "UTC", None))
    wall_ms = times.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("ms")
    return blank_out(_from_wall_clock(wall_ms + since_midnight, zone), wall_ms % MS_PER_DAY != 0).fill_null(times)


def _from_iso(text: pl.Series) -> pl.Series | None:
    """A short cut for the commonest case, in which every time is in one form of ISO 8601."""
    if text.str.contains(r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:").all():
        for pattern in _ISO:
            with suppress(pl.exceptions.PolarsError):
                text.drop_nulls().head(1).str.to_datetime(pattern)
                return text.str.to_datetime(pattern, time_unit="ms")
    return None


def _from_datetimes(times: pl.Series, zone: str) -> pl.Series:
    if getattr(times.dtype, "time_zone", None):
        return times.dt.epoch("ms")
    return _from_wall_clock(times.dt.epoch("ms"), zone)


def _from_wall_clock(wall_ms: pl.Series, zone: str) -> pl.Series:
    def in_zone(ms: pl.Series) -> pl.Series:
        return (
            ms.cast(pl.Datetime("ms"))
            .dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            .dt.epoch("ms")
        )

    # A clock that was not put forward in spring shows times that do not exist: read them as an hour later.
    return wall_ms if zone == "UTC" else in_zone(wall_ms).fill_null(in_zone(wall_ms + MS_PER_HOUR))


def _from_pattern(text: pl.Series, zone: str, pattern: str) -> pl.Series:
    problem = f"does not fit {{section}}.time_format {pattern!r}. Give a strptime pattern or one of {NAMED_FORMATS}."
    try:
        # Python writes the fraction of a second as `.%f`, and Polars as `%.f`.
        times = text.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="ms", strict=False)
    except pl.exceptions.PolarsError:
        raise BadValueError(text.is_not_null().arg_max() or 0, problem) from None
    reject(times.is_null() & text.is_not_null(), problem)
    return _from_datetimes(times, zone)


def _from_numbers(numbers: pl.Series, zone: str, unit: str | None) -> pl.Series:
    if numbers.null_count() == len(numbers):
        return numbers.cast(pl.Int64)
    if unit == "excel":
        return _from_wall_clock(((numbers - _EXCEL_1970) * 86400.0).round().cast(pl.Int64, strict=False) * 1000, zone)
    if unit not in PER_SECOND:
        for digits, pattern in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
            if (numbers // 10 ** (digits - 4)).is_between(1900, 2100).all():
                return _from_pattern(numbers.cast(pl.Int64).cast(pl.String), zone, pattern)
        unit = _epoch_unit(numbers)
    per_second = PER_SECOND[unit]
    reject(~(numbers / per_second * 1000).is_between(_YEAR_1, YEAR_10000), f"is not a time in {unit} since 1970.")
    if numbers.dtype.is_float():
        return (numbers * (1000 / per_second)).round().cast(pl.Int64)
    return numbers * 1000 if per_second == 1 else numbers // (per_second // 1000)


def _epoch_unit(numbers: pl.Series) -> str:
    if numbers.is_between(30_000, 60_000).all():
        reject(
            numbers.is_not_null(),
            "could count days, as spreadsheets do. Set {section}.time_format to excel or seconds.",
        )
    # 10^11 is the year 5138 in seconds and 1973 in milliseconds, so the size of a present-day time gives its unit.
    unit = next((unit for unit, scale in PER_SECOND.items() if (numbers.abs() / scale < 1e11).all()), "nanoseconds")
    mixed = f"is far smaller than the other times, which are in {unit}. Use one unit, or set {{section}}.time_format."
    if unit != "seconds":
        reject((numbers >= 1e9) & (numbers / PER_SECOND[unit] < 4e6), mixed)
    return unit


def _from_text(text: pl.Series, zone: str, order: str | None) -> pl.Series:
    text = text.str.normalize("NFKC")
    for spelling, plain in _RESPELLINGS.items():
        text = text.str.replace(spelling, plain)
    day_ms = per_distinct(text.str.replace(_CLOCK, " "), lambda dates: _from_dates(dates, order))
    clock = text.str.extract_groups(_CLOCK).struct.unnest()

    def number(part: str) -> pl.Series:
        return clock[part].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    hour, minute, second = number("hour"), number("minute"), number("second")
    reject((hour > 24) | (minute > 59) | (second >= 61), _UNREADABLE)
    afternoon = (clock["half"].str.to_lowercase() == "p").cast(pl.Float64)
    hour = (hour % 12 + 12 * afternoon).fill_null(hour)
    wall_ms = day_ms + ((hour * 3600 + minute * 60 + second) * 1000 + 1e-4).floor().cast(pl.Int64)

    east = 1 - 2 * (clock["sign"] == "-").fill_null(False).cast(pl.Int64)
    offset_ms = east * ((number("zone_hour") * 60 + number("zone_minute")) * 60_000).cast(pl.Int64)
    zoneless = clock["utc"].is_null() & clock["sign"].is_null()
    return blank_out(wall_ms - offset_ms, zoneless).fill_null(_from_wall_clock(wall_ms, zone))


def _from_dates(text: pl.Series, order: str | None) -> pl.Series:
    words = (
        text.str.replace(_WEEKDAY, "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bat\s*$", "")
        .str.replace_all(r"[\s,./年月日-]+", " ")
        .str.strip_chars()
    )
    for month, spellings in _MONTHS.items():
        words = words.str.replace(rf"(?i)\b({spellings})\b", month)

    def read(patterns: list[str]) -> pl.Series:
        dates = [words.str.to_date(pattern, strict=False) for pattern in patterns]
        # %Y also takes two digits, and would read 01/02/26 as a day in the year 1.
        return (
            pl.select(pl.coalesce(blank_out(each, each.dt.year() < 1000) for each in dates)).to_series().dt.epoch("ms")
        )

    readings = {name: read(_CLEAR_DATES + patterns) for name, patterns in _ORDERED_DATES.items()}
    day_first, month_first, year_first = readings.values()
    if order not in readings:
        # Nobody puts the month first in a date with dots.
        if day_first.null_count() == month_first.null_count() == 0:
            doubtful = (day_first != month_first) & ~text.str.contains(r"\d\.\d+\.\d")
            reject(
                doubtful,
                "could have the day or the month first. Set {section}.time_format to day_first or month_first.",
            )
        order = min(["day_first", "month_first"], key=lambda name: readings[name].null_count())
        # Read with the year last, 26-01-05 and 26-01-06 are a year apart.
        if not year_first.has_nulls() and _span(year_first) < _span(readings[order]):
            reject(
                year_first != readings[order],
                "could have the year first. Set {section}.time_format to year_first, day_first or month_first.",
            )
    reject(readings[order].is_null(), _UNREADABLE)
    return readings[order]


def _span(times: pl.Series) -> int:
    return pl.select(pl.lit(times).max() - pl.lit(times).min()).item() or 0
