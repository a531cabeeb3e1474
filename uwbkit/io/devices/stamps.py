"""The time that a terminal or a logger puts before a line."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_STAMP = re.compile(
    r"(?<![\d.])(?:"
    r"((?:\d{4}[-/]\d\d[-/]\d\d[T _])?\d\d?:\d\d:\d\d)(?:[.:](\d+)|,(\d{3,}))?(Z|[-+]\d\d:?\d\d)?"
    r"|([12]\d{9})(?:\.?(\d{3}|\d{6}|\d{9})|\.(\d+))?(?![\w.])"  # since 1970, in s, ms, us or ns
    # Seconds from any start. A whole number may count lines, and "4.18 " may end a cut range.
    r"|^\[? *(\d{1,9}\.(?:\d{3,}+|\d++(?! )))(?![\w.])"
    r")",
    re.ASCII,
)


@lru_cache(maxsize=1)  # the lines of a round often share one
def read_stamp(prefix: str) -> float | None:
    """Seconds since 1970 if there is a date, and else from midnight or the logger's own start.

    A stamp that gives only whole seconds comes back as an int.
    """
    match = _STAMP.search(prefix)
    if match is None:
        return None
    clock, point, comma, zone, epoch, ticks, fraction, plain = match.groups()
    if plain:
        return float(plain)
    whole_s = _whole_seconds(clock, zone) if clock else int(epoch)
    digits = point or comma or ticks or fraction
    return float(f"{whole_s}.{digits}") if digits and whole_s is not None else whole_s


@lru_cache(maxsize=16)  # many lines share a second
def _whole_seconds(clock: str, zone: str | None) -> int | None:
    text = clock.replace("/", "-")
    day, time = (text[:10], text[11:]) if "-" in text else ("1970-01-01", text)
    try:
        moment = datetime.fromisoformat(f"{day}T{time:0>8}{zone if zone and '-' in text else ''}")
    except ValueError:
        return None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
