"""What is worth an alert, and sending each one once through Apprise."""

import hashlib
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.changes import restatements
from taxi_assets.ledger.month_state import Account
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import as_ranges, bounds, shift
from taxi_assets.runtime.locks import exclusive
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.storage.objects import StorageError

# How far back events are looked for, and so how long a broken channel has to come back.
WINDOW = timedelta(days=3)
_SENT_SINGLY = 5
_IN_A_DIGEST = 30
_DOWN = "the channel is down"
_SECONDS_DOWN = 2 * 3600  # after its last refusal; an alert that still matters is offered sooner


@dataclass(frozen=True)
class Alert:
    key: str
    title: str
    body: str


def state_alerts(
    account: Account, contracts: dict[str, Contract], now: datetime
) -> Iterator[Alert]:
    """One for each file that is kept out, however often it is tried, and one for a contract."""
    for problem in account.problems:
        batch = problem.batch
        if problem.keeps_a_file_out and (batch.finished_at or now) > now - WINDOW:
            place = f"{batch.fleet} {batch.source_month or 'trips'}" if batch.fleet else "Bronze"
            yield Alert(
                _key_of_file(batch),
                f"{place}: a file is {problem.kind}",
                f"{batch.source_file_name} (batch {batch.batch_id}). {problem.message}",
            )
    for fleet, contract in contracts.items():
        if stale := [m for m in account.months if m.fleet == fleet and m.is_out_of_date]:
            yield Alert(
                f"out of date {fleet} {contract.hash}",
                f"{fleet}: months are out of date",
                f"{as_ranges(month.month for month in stale)}. {stale[0].concerns[0]}",
            )


def restatement_alerts(ledger: Ledger, now: datetime) -> Iterator[Alert]:
    """One that was held first has had its alert, with the same figures."""
    for change in restatements(ledger, tables.core_changes.c.changed_at > now - WINDOW):
        fleet, month = change.fleet, change.source_month
        batch = next(b for b in map(ledger.batch, change.batches_entered) if b.is_official)
        yield Alert(
            _key_of_file(batch),
            f"{fleet} {month}: the TLC has restated it",
            f"{change.figures} `taxi diff {month} --fleet {fleet} --to {change.version}` shows "
            f"sample trips, and `taxi rollback {month} --fleet {fleet}` goes back.",
        )


def _key_of_file(batch: Batch) -> str:
    return f"file {batch.fleet} {batch.source_month} {batch.file_hash} {batch.contract_hash}"


def rule_alerts(ledger: Ledger, contracts: dict[str, Contract], now: datetime) -> Iterator[Alert]:
    recent = ledger.batches(
        tables.batches.c.finished_at > now - WINDOW, is_current=True, is_partial=False
    )
    for fleet, month in sorted({(b.fleet, b.month) for b in recent if b.fleet in contracts}):
        contract, quality = contracts[fleet], Quality(ledger, ledger.current(fleet, month))
        for codes, reason, tolerance in contract.all_tolerances:
            breach = quality.breach(*codes)
            outcome = f"The rest is loaded. See {contract.tables['rejected']}"
            if codes[0] in contract.flags:
                outcome = (
                    "They are loaded, and the marts leave out what that spoils. See quality_flags"
                )
            if breach.share > tolerance:
                yield Alert(
                    f"rule {fleet} {month} {codes} {breach.rows}",
                    f"{fleet} {month}: {' and '.join(codes)} over tolerance",
                    f"In {breach.rows:,} rows ({breach.share:.2%}; the tolerance is "
                    f"{tolerance * 100:g}%) {reason}. {outcome}, "
                    "and the check's split by vendor in the UI.",
                )


def overdue_alerts(
    ledger: Ledger, settings: Settings, fleet: str, since: str, now: datetime
) -> Iterator[Alert]:
    """For a fleet that the sensor has followed from the month `since`."""
    official = ledger.batches(
        fleet=fleet, is_official=True, is_partial=False, batch_status="COMPLETED"
    )
    loaded, month = {batch.month for batch in official}, since
    while bounds(month)[1] + timedelta(settings.overdue_days) <= now.date():
        if month not in loaded:
            yield Alert(
                f"overdue {fleet} {month}",
                f"{fleet} {month} is overdue",
                f"It ended over {settings.overdue_days} days ago and is not loaded. The last tick "
                f"of the sensor tlc_months says why; `taxi load {month} --fleet {fleet}` tries it.",
            )
        month = shift(month, 1)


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
            for group in [new] if len(new) > _SENT_SINGLY else [[alert] for alert in new]:
                if not _deliver(url, group):
                    _mark(settings, url, _DOWN).touch()
                    reporter.warn(_is_down(number))
                    break
                _mark(settings, url, _DOWN).unlink(missing_ok=True)
                count += len(group)
                for alert in group:
                    marks[alert].touch()
                    if settings.storage_url:
                        with suppress(StorageError):
                            (settings.store / "alerts" / marks[alert].name).write_bytes(b"")
    return count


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
        title = f"{len(group)} things need attention"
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
