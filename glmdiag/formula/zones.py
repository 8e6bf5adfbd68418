"""Time zones as plain states. Times are stored in UTC, so a zone that is lost changes only how they show."""

import ast
import datetime
import re
from contextlib import suppress
from typing import Any

import pandas as pd

_DATEUTIL_FILE = re.compile(r"tzfile\('(.*)'\)")
# Fixed offsets as format 1 stored them, which is as they print. Those of datetime.timezone pandas reads itself.
_DATEUTIL_OFFSET = re.compile(r"tzoffset\((.*), (-?\d+)\)")
_PYTZ_OFFSET = re.compile(r"pytz.FixedOffset\((-?\d+)\)")


def zone_to_state(zone: datetime.tzinfo) -> str | tuple[float, str | None]:
    """A name that pandas reads, or a fixed offset's seconds and name."""
    if match := _DATEUTIL_FILE.fullmatch(str(zone)):
        return "dateutil/" + match[1].rpartition("zoneinfo/")[2]
    if str(zone) == "tzlocal()" or getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(zone)
    offset = zone.utcoffset(None)
    return "UTC" if offset is None else (offset.total_seconds(), zone.tzname(None))


def zone_from_state(state: str | tuple[float, str | None]) -> Any:
    """The inverse of `zone_to_state`; UTC for a name that this machine does not know."""
    if not isinstance(state, str):
        return _fixed(*state)
    if match := _DATEUTIL_OFFSET.fullmatch(state):
        return _fixed(int(match[2]), ast.literal_eval(match[1]))
    if match := _PYTZ_OFFSET.fullmatch(state):
        return _fixed(60 * int(match[1]), None)
    with suppress(KeyError, ValueError, TypeError, OSError):
        return pd.DatetimeTZDtype(tz=state).tz
    return datetime.UTC


def _fixed(seconds: float, name: str | None) -> datetime.timezone:
    unnamed = datetime.timezone(offset := datetime.timedelta(seconds=seconds))
    return unnamed if name in (None, str(unnamed)) else datetime.timezone(offset, str(name))
