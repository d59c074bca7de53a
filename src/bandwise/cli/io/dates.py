"""Parse and format dates, times and durations in their common spellings."""

from collections.abc import Sequence

import polars as pl

from bandwise.cli.io.series import set_null

_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r"Z|UTC|GMT|[+-]\d\d(?::?\d\d)?"
_COMPONENTS = rf"^(?P<day>.*?)(?:(?:^|T|,? +)(?P<time>{_TIME}) ?(?P<zone>{_ZONE})?)?$"
# Seconds are required, since 45:30 could be hours and minutes or minutes and seconds.
_DURATION = r"^(-?)(\d{1,9}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$"
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# Matches more than can be parsed, so that an unsupported date is an error and not a category.
_DATE_LIKE = (
    r"^\d{1,4}[-/. ]+(\d{1,2}|\p{L}{3,9})[-/., ]+\d{1,4}($|[T, ])|^-?\d+:\d\d"
    r"|^\d{4}([-/](0[1-9]|1[0-2])|[- ]?[Qq][1-4])$|^(0?[1-9]|1[0-2])/\d{4}$"
    rf"|^[Qq][1-4][-/ ]\d{{4}}$|(?i)\b({_MONTH})[-., ]+\d|\d[- ]?({_MONTH})(\b|\d)"
)
_ISO_FORMATS = [f"%Y-%m-%d{infix}%H:%M:%S%.f{zone}" for infix in "T " for zone in ("", "%#z")]
# These apply after the punctuation between day, month and year is normalised to a dash.
_DAY_FORMATS = ["%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%Y-%m", "%m-%Y", "%B-%Y"]
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
_QUARTER_MONTHS = {"-Q1": "-01", "-Q2": "-04", "-Q3": "-07", "-Q4": "-10"}
# The years 1900 to 2099 as YYYYMMDD; other eight-digit numbers are unlikely to be dates.
_COMPACT_DATE_RANGE = (1900_00_00, 2100_00_00)

DAY_FIRST, MONTH_FIRST = "%d-%m-%Y", "%m-%d-%Y"


def is_date_like(text: pl.Series) -> pl.Series:
    return text.str.contains(_DATE_LIKE)


def has_zone_suffix(text: pl.Series) -> pl.Series:
    return text.str.contains(rf"{_TIME} ?({_ZONE})$")


def is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Fast path for a column that has the same ISO 8601 format throughout."""
    if not text.str.contains(r"^\d{4}-").all():
        return None
    formats = [(pl.Date(), "%Y-%m-%d"), *((pl.Datetime("us"), iso) for iso in _ISO_FORMATS)]
    for dtype, pattern in formats:
        if _parse_formats(text.drop_nulls().head(1), [pattern], dtype).count():
            dates = _parse_formats(text, [pattern], dtype)
            return dates if dates.count() == text.count() else None
    return None


def parse_dates(text: pl.Series, day_order: str) -> pl.Series:
    """Parse dates, timestamps, times or durations; null where invalid or of a minority type.

    `day_order` is DAY_FIRST or MONTH_FIRST, and applies where the year comes last.
    """
    day, time, zone = text.str.extract_groups(_COMPONENTS).struct.unnest()
    time = time.str.replace(" ", "").str.replace(",", ".")
    time_of_day = _parse_formats(time, _TIME_FORMATS, pl.Time())
    is_duration = text.str.contains(_DURATION)
    if 2 * ((day == "") | is_duration).sum() > text.count():
        times = set_null(time_of_day, (day != "") | zone.is_not_null())
        if not (is_duration & times.is_null()).any():
            return times
        return _parse_durations(text).fill_null(times.cast(pl.Duration("us")))
    dates = _parse_days(day, day_order)
    if not time.count():
        return dates
    since_midnight = time_of_day.cast(pl.Duration("us")).set(time.is_null(), 0)
    timestamps = dates.cast(pl.Datetime("us")) + since_midnight
    if not zone.count():
        return timestamps
    local_epoch = "1970-01-01 00:00" + zone.str.replace("UTC|GMT", "Z")
    offset = _parse_formats(local_epoch, ["%Y-%m-%d %H:%M%#z"], pl.Datetime("us")).cast(pl.Int64)
    return (timestamps + offset.cast(pl.Duration("us"))).dt.replace_time_zone("UTC")


def parse_compact_dates(numbers: pl.Series) -> pl.Series | None:
    """Return dates if every number is a valid YYYYMMDD."""
    for values in (numbers.drop_nulls().head(1), numbers):
        is_in_range = values.is_between(*_COMPACT_DATE_RANGE) & (values % 1 == 0)
        if not (values.count() and is_in_range.all()):
            return None
    dates = _parse_formats(numbers.cast(pl.Int64).cast(pl.String), ["%Y%m%d"], pl.Date())
    return dates if dates.count() == numbers.count() else None


def format_durations(durations: pl.Series) -> pl.Series:
    """Format as spreadsheets and SPSS do, with hours beyond 24: 30:00:00."""
    nanoseconds = durations.abs().dt.total_nanoseconds()
    hour_nanoseconds = 3600 * 10**9
    hours = durations.abs().dt.total_hours().cast(pl.String).str.zfill(2)
    remainder = (nanoseconds % hour_nanoseconds).cast(pl.Time).dt.to_string(":%M:%S%.f")
    sign = (durations.to_physical() < 0).replace_strict({True: "-", False: ""})
    return (sign + hours + remainder).alias(durations.name)


def _parse_durations(text: pl.Series) -> pl.Series:
    sign, hours, minutes, seconds = text.str.extract_groups(_DURATION).struct.unnest()
    total_minutes = 60 * hours.cast(pl.Int64) + minutes.cast(pl.Int64)
    total_seconds = 60 * total_minutes + seconds.str.replace(",", ".").cast(pl.Float64)
    microseconds = (total_seconds * (sign + "1e6").cast(pl.Float64)).round()
    return microseconds.cast(pl.Int64).cast(pl.Duration("us"))


def _parse_days(day: pl.Series, day_order: str) -> pl.Series:
    dashed = (
        day.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(r"(?i)\bsept\b", "Sep")
        .str.replace(r"^([Qq][1-4])[-/ ](\d{4})$", "${2}${1}")
        .str.replace(r"^(\d\d?)([A-Za-z]{3})(\d{4})$", "${1}-${2}-${3}")
        .str.replace(r"(\d)[- ]?[Qq]", "${1}-Q")
        .str.replace_all(r"[/., ]+", "-")
        .str.replace_many(_QUARTER_MONTHS)
    )
    # With a two-digit year, the century is ambiguous, and often the order of the components.
    has_full_year = dashed.str.contains(r"(^|-)\d{4}(-|$)")
    return _parse_formats(set_null(dashed, ~has_full_year), [*_DAY_FORMATS, day_order], pl.Date())


def _parse_formats(text: pl.Series, patterns: Sequence[str], dtype: pl.DataType) -> pl.Series:
    """Parse each value with the first pattern that matches it."""
    parsed = text.str.strptime(dtype, patterns[0], strict=False)  # type: ignore[arg-type]
    if len(patterns) == 1 or parsed.count() == text.count():
        return parsed
    return parsed.zip_with(parsed.is_not_null(), _parse_formats(text, patterns[1:], dtype))
