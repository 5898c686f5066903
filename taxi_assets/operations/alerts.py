"""What is worth an alert, and sending each one once through Apprise."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.locks import exclusive
from taxi_assets.months import bounds, shift
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings

# How far back events are looked for, and so how long a broken channel has to come back.
WINDOW = timedelta(days=3)
_SENT_SINGLY = 5
_IN_A_DIGEST = 30


@dataclass(frozen=True)
class Alert:
    key: str
    title: str
    body: str


def file_alerts(ledger: Ledger, now: datetime) -> Iterator[Alert]:
    file = tables.imports.c
    for found in ledger.imports(file.finished_at > now - WINDOW, file.quarantine_path.is_not(None)):
        yield Alert(
            f"file {found.import_file_id} {found.imported_at}",
            f"{found.fleet} {found.named_month or 'trips'}: a file is quarantined",
            f"{found.file_name} (batch {found.batch_id}). {found.message}",
        )


def runs_told_of(ledger: Ledger) -> set[str]:
    """Those that failed for a quarantined file, which has an alert of its own."""
    return {
        str(batch.dagster_run_id)
        for file in ledger.quarantined()
        for batch in ledger.in_state(BatchState.REFUSED, import_file_id=file.import_file_id)
    }


def rule_alerts(ledger: Ledger, contracts: dict[str, Contract], now: datetime) -> Iterator[Alert]:
    recent = ledger.batches(
        tables.batches.c.finished_at > now - WINDOW, is_current=True, is_partial=False
    )
    for fleet, month in sorted({(b.fleet, b.month) for b in recent if b.fleet in contracts}):
        contract, quality = contracts[fleet], Quality(ledger, ledger.current(fleet, month))
        for codes, reason, tolerance in contract.tolerances:
            breach = quality.breach(*codes)
            if breach.share > tolerance:
                yield Alert(
                    f"rule {fleet} {month} {codes} {breach.rows}",
                    f"{fleet} {month}: {' and '.join(codes)} over tolerance",
                    f"In {breach.rows:,} rows ({breach.share:.2%}; the tolerance is "
                    f"{tolerance * 100:g}%) {reason}. The rest is loaded. See "
                    f"{contract.tables['rejected']}, and the check's split by vendor in the UI.",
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
    """
    urls = settings.alert_addresses
    alerts, folder, count = list(alerts), settings.data_dir / "alerts", 0
    with exclusive(settings.data_dir, "alerts"):
        folder.mkdir(exist_ok=True)
        for number, url in enumerate(urls, 1):
            marks = {
                a: folder / hashlib.sha256(f"{url} {a.key}".encode()).hexdigest()[:32]
                for a in alerts
            }
            new = [alert for alert, mark in marks.items() if not mark.exists()]
            for group in [new] if len(new) > _SENT_SINGLY else [[alert] for alert in new]:
                if not _deliver(url, group):
                    reporter.warn(
                        f"Address {number} of TAXIPIPELINE_ALERT_URLS did not take an alert."
                    )
                    break
                count += len(group)
                for alert in group:
                    marks[alert].touch()
    return count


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
