"""The folders of the landing zone, the quarantine and Bronze, and the documents kept in them."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.errors import Refusal
from taxi_assets.ledger.records import Finding, ImportFile
from taxi_assets.ledger.states import FileState
from taxi_assets.months import utc_now
from taxi_assets.readers.header import Schema
from taxi_assets.settings import Settings
from taxi_assets.storage.files import (
    files_below,
    is_same_file,
    link_or_copy,
    long_form,
    remove,
    write_json,
)
from taxi_assets.storage.objects import Place

_LANDING, _QUARANTINE = "landing", "quarantine/technical"
_LONGEST_NAME = 36  # so that other programs on Windows can open a copy too


def bronze_folder(contract: AnyContract) -> str:
    return "/".join(contract.bronze_target.split(".")[1:])


def bronze_path(contract: AnyContract, schema: Schema, file_hash: str, suffix: str) -> str:
    # Files of one layout share a folder, so that one pattern can read them as one table.
    name = ("trips" if contract.fleet else "rows") + suffix
    return f"{bronze_folder(contract)}/layout={schema.hash[:12]}/sha256={file_hash}/{name}"


def landing_path(file: ImportFile) -> str:
    return f"{_LANDING}/{file.folder}"


def quarantine_path(file: ImportFile) -> str:
    return f"{_QUARANTINE}/{file.folder}"


@dataclass(frozen=True)
class Inspection:
    """What inspection found out about a file before it passed or failed."""

    schema: Schema | None
    passed: Sequence[str]
    warnings: Sequence[str]
    refusal: Refusal | None = None


def _exists(place: Place) -> bool:
    # `Path.exists` raises for a name that is too long.
    return os.path.exists(place) if isinstance(place, Path) else place.exists()  # noqa: PTH110


class LandingFolders:
    def __init__(self, settings: Settings) -> None:
        self._data = long_form(settings.store)  # the standard's folders take 120 characters
        self._settings = settings

    def free_folder(self, source: dict[str, Any], batch_id: int) -> str:
        """Two warehouses can share a data folder, and each counts its batches from 1."""
        folder = "/".join(
            f"{name}={source[name]}" for name in ("source_system", "domain", "entity")
        )
        folder += f"/ingestion_date={utc_now():%Y-%m-%d}/batch_id={batch_id}"
        while any((self._data / area / folder).exists() for area in (_LANDING, _QUARANTINE)):
            folder += "b"
        return folder

    def in_bronze(self, file: ImportFile) -> Place | None:
        return self._settings.in_bronze(file.bronze_path) if file.bronze_path else None

    def in_quarantine(self, file: ImportFile) -> Place | None:
        if not file.quarantine_path:
            return None
        place = self._copy_in(file.quarantine_path, file)
        if self._settings.is_a_rehearsal and not place.exists():
            real = LandingFolders(self._settings.real).in_quarantine(file)
            if real and real.is_file():  # not linked, since Bronze makes its files read-only
                place.parent.mkdir(parents=True, exist_ok=True)
                with real.open("rb") as source, Path(str(place)).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        return place

    def kept_copy(self, file: ImportFile) -> Place | None:
        """The file's bytes, wherever they still are."""
        landed = self._copy_in(file.landing_path, file) if file.landing_path else None
        places = (self.in_bronze(file), self.in_quarantine(file), landed)
        return next((path for path in places if path and path.is_file()), None)

    def land(self, file: ImportFile, copy: Path, inspection: Inspection) -> None:
        folder = landing_path(file)
        link_or_copy(copy, self._copy_in(folder, file))
        (self._data / folder / "errors").mkdir(exist_ok=True)
        self._write_inspection(folder, inspection)

    def keep_in_bronze(self, file: ImportFile) -> None:
        kept = self.in_bronze(file)
        if file.landing_status != FileState.READY_FOR_BRONZE or kept is None:
            raise ValueError(f"A file that is {file.landing_status} may not enter Bronze.")
        landed = self._copy_in(landing_path(file), file)
        if os.name == "posix" and isinstance(landed, Path):
            landed.chmod(0o444)  # an edit through either name would change both
        link_or_copy(landed, kept)
        if isinstance(landed, Path) and not is_same_file(landed, kept):
            landed.unlink()  # Bronze is on another disk; the manifest points there

    def quarantine(
        self, file: ImportFile, copy: Place, inspection: Inspection, contract: AnyContract
    ) -> None:
        folder, refusal = quarantine_path(file), inspection.refusal
        assert refusal
        link_or_copy(copy, self._copy_in(folder, file))
        self._write_inspection(folder, inspection)
        report = {
            "batch_id": file.batch_id,
            "file_name": file.file_name,
            "source": file.file_path,
            "source_system": file.source_system,
            "domain": file.domain,
            "detected_at": utc_now(),
            "cause": refusal.cause,
            "error": refusal.problem,
            "next_step": refusal.next_step,
            "reprocessable": True,
            "received_schema": inspection.schema.snapshot if inspection.schema else None,
            "expected_schema": contract.expected_schema,
        }
        write_json(self._data / folder / "error_report.json", report)

    def write_manifest(self, file: ImportFile) -> None:
        for folder in filter(None, (file.landing_path, file.quarantine_path)):
            write_json(self._data / folder / "metadata" / "manifest.json", self.manifest(file))

    def write_rejections(self, file: ImportFile, table: str, findings: Iterable[Finding]) -> None:
        """Counts and samples by rule, from the file's batches that are staged so far."""
        broken: dict[str, dict[str, Any]] = {}
        for found in findings:
            if found.details and found.is_a_rejection:
                rule = broken.setdefault(
                    found.rule_name, {"rows": 0, "by_vendor": Counter(), "samples": []}
                )
                rule["rows"] += found.affected_rows
                rule["by_vendor"].update(found.details["by_vendor"])
                rule["samples"] += found.details["samples"]
        if file.landing_path:
            report = {"table": table, "rejected": file.error_count, "broken": broken}
            write_json(self._data / file.landing_path / "errors" / "rejected_records.json", report)

    def manifest(self, file: ImportFile) -> dict[str, Any]:
        return {
            "batch_id": file.batch_id,
            "source_system": file.source_system,
            "domain": file.domain,
            "entity": file.entity,
            "source_type": file.source_type,
            "source_path_or_endpoint": file.file_path,
            "source_details": file.source_details,
            "target_landing_path": file.landing_path,
            "bronze_path": self.in_bronze(file),
            "load_type": file.load_type,
            "execution_id": file.execution_id,
            "trigger_type": file.trigger_type,
            "started_at": file.imported_at,
            "finished_at": file.finished_at,
            "status": file.landing_status,
            "months": file.months,
            "record_count": file.row_count,
            "file_count": 1,
            "file_size_bytes": file.file_size_bytes,
            "checksum": file.file_hash,
            "schema_hash": file.schema_hash,
            "watermark_start": file.watermark_start,
            "watermark_end": file.watermark_end,
            "error_count": file.error_count,
            "warning_count": file.warning_count,
            "reprocessable": self.kept_copy(file) is not None,
            "parent_batch_id": file.parent_batch_id,
        }

    def remove_folder(self, folder: str) -> None:
        """Remove a batch's folder, and its day's folder if that was the last."""
        remove(self._data / folder)
        day = (self._data / folder).parent
        if day.is_dir() and f"{utc_now():%Y-%m-%d}" not in day.name and not any(day.iterdir()):
            day.rmdir()

    def leave_quarantine(self, file: ImportFile, folder: str) -> None:
        """Remove what was put there for the file, and nothing that a user has added."""
        place = self._data / folder
        for ours in (self._copy_in(folder, file), place / "metadata", place / "error_report.json"):
            remove(ours)
        if not files_below(place):
            self.remove_folder(folder)

    def _copy_in(self, folder: str, file: ImportFile) -> Place:
        whole = self._data / folder / "data" / PurePosixPath(file.file_name).name
        if len(whole.name) <= _LONGEST_NAME or _exists(whole):
            return whole
        return whole.with_name(whole.name[-_LONGEST_NAME:])

    def _write_inspection(self, folder: str, inspection: Inspection) -> None:
        metadata = self._data / folder / "metadata"
        schema, refusal = inspection.schema, inspection.refusal
        write_json(
            metadata / "schema_snapshot.json",
            {"schema_hash": schema and schema.hash, "columns": schema.snapshot if schema else []},
        )
        checks = [{"check": name, "passed": True} for name in inspection.passed]
        if refusal:
            checks.append({"check": refusal.cause, "passed": False, "error": refusal.problem})
        write_json(
            metadata / "validation_result.json",
            {"passed": refusal is None, "checks": checks, "warnings": inspection.warnings},
        )
