"""Writing a time as a log writes its own."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import polars as pl

from tfrec.data.tables.times import PER_SECOND, to_time
from tfrec.data.tables.values import BadValueError
from tfrec.features.statistics import MS_PER_DAY


def utc(ms: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)


@cache
def time_spelling(example: str, zone: str, time_format: str | None) -> Callable[[int], str]:
    """The finest way to write a time that is read correctly in one column with the log's own."""

    def moment(ms: int) -> datetime:
        return utc(ms).astimezone(ZoneInfo(zone))

    def in_unit(per_second: int) -> Callable[[int], str]:
        return lambda ms: str(ms * per_second // 1000)

    def in_pattern(pattern: str) -> Callable[[int], str]:
        return lambda ms: moment(ms).strftime(pattern)

    spellings = [
        *([in_pattern(time_format)] if time_format and "%" in time_format else []),
        lambda ms: moment(ms).isoformat(" ", "milliseconds"),
        *map(in_unit, PER_SECOND.values()),
        *map(in_pattern, ("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d")),
        lambda ms: str(25569 + moment(ms).replace(tzinfo=UTC).timestamp() / 86400),
    ]
    probe = 1_700_000_000_123
    with suppress(BadValueError):
        own = to_time(pl.Series([example]), zone, time_format)[0]
        for spelling in spellings:
            with suppress(BadValueError):
                read = to_time(pl.Series([example, spelling(probe)]), zone, time_format)
                if read[0] == own and abs(read[1] - probe) < MS_PER_DAY:
                    return spelling
    return spellings[0]
