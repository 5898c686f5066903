"""Remembering what a sensor has asked for, so that it asks again only after a growing delay."""

from collections.abc import Collection
from datetime import datetime, timedelta

from pydantic import BaseModel

FIRST_DELAY = timedelta(minutes=5)
LONGEST_DELAY = timedelta(days=1)


class Attempts(BaseModel):
    version: str  # of the thing asked for; a new version resets the delay
    count: int
    last: datetime


class Retries(BaseModel):
    attempts: dict[str, Attempts] = {}

    def next_try(self, what: str, version: str) -> datetime:
        made = self.attempts.get(what)
        if made is None or made.version != version:
            return datetime.min
        return made.last + min(LONGEST_DELAY, FIRST_DELAY * (1 << min(made.count - 1, 16)))

    def try_now(self, what: str, version: str, now: datetime) -> bool:
        """Whether it is time to ask; if so, that counts as an attempt."""
        if now < self.next_try(what, version):
            return False
        made = self.attempts.get(what)
        count = made.count + 1 if made and made.version == version else 1
        self.attempts[what] = Attempts(version=version, count=count, last=now)
        return True

    def when(self, what: str) -> str:
        """For a tick's message, of something that has been asked for."""
        return (
            f"tried again at {self.next_try(what, self.attempts[what].version):%Y-%m-%d %H:%M} UTC"
        )

    def keep_only(self, wanted: Collection[str]) -> None:
        self.attempts = {what: made for what, made in self.attempts.items() if what in wanted}
