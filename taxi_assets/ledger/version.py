"""The version of the stored format: the ledger's Alembic revision stands for all of it."""

from pathlib import Path

from taxi_assets.errors import TaxiError

FORMAT_VERSION = "0001"
VERSION_TABLE = "LedgerVersion"


def ledger_path(data_dir: Path) -> Path:
    return data_dir / "warehouse" / "ledger.sqlite"


def refuse_newer(version: str | None, where: object) -> None:
    if version and version > FORMAT_VERSION:
        raise TaxiError(
            f"{where} has format version {version}, and this taxi-assets reads up to "
            f"{FORMAT_VERSION}. Upgrade taxi-assets; nothing was changed."
        )
