"""Sending each alert once, through Apprise."""

import hashlib
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.runtime.locks import exclusive
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.storage.objects import StorageError

_SENT_SINGLY = 5
_IN_A_DIGEST = 30
_DOWN = "the channel is down"
_SECONDS_DOWN = 2 * 3600  # after its last refusal; an alert that still matters is offered sooner


@dataclass(frozen=True)
class Alert:
    key: str
    title: str
    body: str
    covers: tuple[str, ...] = ()  # the keys of alerts that would be no news after this one
    digest: str | None = None  # those that share it go in one message, such as "3 {digest}"


def send(settings: Settings, alerts: Iterable[Alert], reporter: Reporter) -> int:
    """Returns how many went out. What a channel does not take is offered to it again next time.

    The record of what was sent is kept in files, so that it works while the warehouse is down.
    With object storage those are copied there, since the next tick may have another disk.
    """
    urls = settings.alert_addresses
    alerts, count = list({alert.key: alert for alert in alerts}.values()), 0
    with exclusive(settings.data_dir, "alerts"):
        (settings.data_dir / "alerts").mkdir(exist_ok=True)
        sent_elsewhere = _marks_in_storage(settings) if alerts else set()
        for number, url in enumerate(urls, 1):
            marks = {alert: _mark(settings, url, alert.key) for alert in alerts}
            new = [
                alert
                for alert, mark in marks.items()
                if not (mark.exists() or mark.name in sent_elsewhere)
            ]
            for group in _messages(new):
                if not _deliver(url, group):
                    _mark(settings, url, _DOWN).touch()
                    reporter.warn(_is_down(number))
                    break
                _mark(settings, url, _DOWN).unlink(missing_ok=True)
                count += len(group)
                for key in (key for alert in group for key in (alert.key, *alert.covers)):
                    _record(settings, _mark(settings, url, key))
    return count


def _messages(alerts: Sequence[Alert]) -> list[list[Alert]]:
    groups: dict[str, list[Alert]] = {}
    for alert in alerts:
        groups.setdefault(alert.digest or alert.key, []).append(alert)
    return [[*alerts]] if len(groups) > _SENT_SINGLY else [*groups.values()]


def _record(settings: Settings, mark: Path) -> None:
    mark.touch()
    if settings.storage_url:
        with suppress(StorageError):
            (settings.store / "alerts" / mark.name).write_bytes(b"")


def _marks_in_storage(settings: Settings) -> set[str]:
    """The alerts that other machines have sent. If storage is down, risk sending one twice."""
    with suppress(StorageError):
        if settings.storage_url:
            return {mark.name for mark in (settings.store / "alerts").iterdir()}
    return set()


def channels_down(settings: Settings) -> list[str]:
    """A sentence for each address that has lately refused an alert, and taken none since."""
    down = []
    for number, url in enumerate(settings.alert_addresses, 1):
        with suppress(FileNotFoundError):
            if time.time() - _mark(settings, url, _DOWN).stat().st_mtime < _SECONDS_DOWN:
                down.append(_is_down(number))
    return down


def _is_down(number: int) -> str:
    return (
        f"Address {number} of TAXIPIPELINE_ALERT_URLS did not take an alert, which will be offered "
        "again. Check the address and its server; `taxi status` lists what needs attention."
    )


def _mark(settings: Settings, url: str, key: str) -> Path:
    return settings.data_dir / "alerts" / hashlib.sha256(f"{url} {key}".encode()).hexdigest()[:32]


def _deliver(url: str, group: Sequence[Alert]) -> bool:
    import apprise  # slow to import, and most loads have nothing to tell

    title, body = group[0].title, group[0].body
    if len(group) > 1:
        shared = group[0].digest if len({alert.digest for alert in group}) == 1 else None
        title = f"{len(group)} {shared or 'things need attention'}"
        body = "\n\n".join(f"{alert.title}. {alert.body}" for alert in group[:_IN_A_DIGEST])
        body += "".join(f"\n{alert.title}" for alert in group[_IN_A_DIGEST:])
    channel, log = apprise.Apprise(), logging.getLogger("apprise")
    was_disabled, log.disabled = log.disabled, True  # its messages can hold an address's secrets
    try:
        return bool(
            channel.add(url)
            and channel.notify(
                body, f"taxi-assets: {title}", apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT
            )
        )
    finally:
        log.disabled = was_disabled
