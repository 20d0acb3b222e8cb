"""A moment in the past, as people type it."""

import re
import time
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import date, datetime, timedelta

from agent_exchange._cli.parsing import seconds

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def moment(text: str) -> float:
    """A day means its start, in local time."""
    word, today = text.strip().lower(), datetime.combine(date.today(), datetime.min.time())
    days_ago = {day: (today.weekday() - number) % 7 for number, day in enumerate(_WEEKDAYS)} | {
        "today": 0,
        "yesterday": 1,
    }
    if word in days_ago:
        return (today - timedelta(days_ago[word])).timestamp()
    with suppress(ValueError, OverflowError):
        is_time_of_day = re.fullmatch(r"\d\d?:\d\d(:\d\d)?", word)
        return datetime.fromisoformat(f"{today.date()} {word.zfill(5)}" if is_time_of_day else text).timestamp()
    with suppress(ArgumentTypeError):
        return time.time() - seconds(
            re.sub(r" *(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)our|(d)ay)s?| ago$", r"\1\2\3\4", word)
        )
    raise ArgumentTypeError(f"{text!r} is neither an age such as 2h, nor a day such as yesterday or 2026-03-01")
