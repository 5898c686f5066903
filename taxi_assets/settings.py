"""The settings of docs/reference/settings.md: defaults, `.env`, `.env.local`, the environment."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from dotenv import dotenv_values
from pydantic import Field, PrivateAttr, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from taxi_assets.errors import TaxiError
from taxi_assets.storage.addresses import ESCAPE_THE_PASSWORD, is_sound_http_url, looks_like_address
from taxi_assets.storage.files import link_or_copy
from taxi_assets.storage.objects import URL_FORMS, ObjectPath, Place, is_storage_url

PREFIX = "TAXIPIPELINE_"
_PINNED = "TAXI_PINNED_ENVIRONMENT"
SYNTHETIC_FOLDER = "synthetic-tlc"
TLC_URL = "https://d37ci6vzurychx.cloudfront.net/trip-data/"
_PREFIX_FORM = "must be letters, digits and underscores, with a slash between parts, like nyc/taxi"
_FOLDERS = ("data_dir", "input_directory", "archive_directory", "contracts_dir")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file=(".env", ".env.local"),
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        validate_default=True,
        hide_input_in_errors=True,
        arbitrary_types_allowed=True,
    )

    data_dir: Path = Path("data")
    connection_string: SecretStr | None = None
    api_base_url: str = Field(TLC_URL, repr=False)
    storage_url: str | None = None
    input_directory: Place | None = None
    archive_directory: Path | None = None
    contracts_dir: Path | None = None
    file_pattern: str = "*"
    csv_delimiter: str | None = None
    zoned_times: Literal["local", "utc"] | None = None
    bulk_copy_batch_size: int = Field(100_000, gt=0)
    bulk_copy_timeout_seconds: int = Field(3600, ge=0)
    land_rejected_only: bool = False
    http_timeout_seconds: float = Field(30, gt=0)
    http_retries: int = Field(4, ge=0, le=10)
    http_backoff_seconds: float = Field(0.5, ge=0)
    patience_seconds: float = Field(600, ge=0)
    fleets: str | None = Field(None, pattern=r"\w")
    key_prefix: str | None = None
    sensor_fleets: str | None = Field(None, pattern=r"\w")
    sensor_interval_seconds: int = Field(3600, ge=1)
    overdue_days: int = Field(90, ge=0)
    alert_urls: SecretStr | None = None
    keep_replaced_days: int = Field(7, ge=0, le=36_500)
    memory_limit_mb: int = Field(1200, ge=256)

    _real: "Settings | None" = PrivateAttr(None)

    @field_validator(*_FOLDERS, mode="before")
    @classmethod
    def _not_an_address(cls, folder: object, field: ValidationInfo) -> object:
        is_the_inbox = field.field_name == "input_directory"
        if is_the_inbox and is_storage_url(str(folder)):
            return ObjectPath(str(folder))
        if folder is not None and looks_like_address(str(folder)):
            instead = (
                f", or else {URL_FORMS}"
                if is_the_inbox
                else f"; {PREFIX}STORAGE_URL is for object storage"
            )
            raise ValueError(
                f"must be a folder, not an address{instead}. Begin with ./ if a folder does have "
                "such a name"
            )
        return folder

    @field_validator("storage_url")
    @classmethod
    def _in_object_storage(cls, url: str | None, field: ValidationInfo) -> str | None:
        if url and not is_storage_url(url.strip()):
            raise ValueError(f"must be {URL_FORMS}, with no credentials in it")
        if url and not field.data.get("connection_string"):
            raise ValueError(
                f"needs {PREFIX}CONNECTION_STRING, since the embedded warehouse lives on one disk"
            )
        if not url and _ledger_kind(field.data.get("connection_string")) == "postgresql":
            raise ValueError(f"is needed with PostgreSQL, for the tables. Give {URL_FORMS}")
        return url.strip().rstrip("/") if url else None

    @field_validator("archive_directory")
    @classmethod
    def _bronze_in_one_place(cls, folder: Path | None, field: ValidationInfo) -> Path | None:
        if folder and field.data.get("storage_url"):
            raise ValueError(f"cannot go with {PREFIX}STORAGE_URL, which holds Bronze")
        return folder

    @field_validator("api_base_url")
    @classmethod
    def _server_or_mirror(cls, text: str) -> str:
        text = text.strip()
        is_local_file_url = re.fullmatch(r"(?i)file:(//(localhost)?/|(?!//))[^?#]*", text)
        is_sound = is_sound_http_url(text) or is_local_file_url or is_storage_url(text)
        if looks_like_address(text) and not is_sound:
            raise ValueError(
                f"must be a folder; {URL_FORMS}, with no credentials in it; or an address like "
                f"https://host/path or https://user:password@host/path; {ESCAPE_THE_PASSWORD}"
            )
        return text

    @field_validator("key_prefix")
    @classmethod
    def _fits_in_a_key(cls, prefix: str | None) -> str | None:
        if prefix and not re.fullmatch(r"(?a)\w+(/\w+)*", prefix := prefix.strip("/")):
            raise ValueError(_PREFIX_FORM)
        return prefix or None

    @field_validator("alert_urls")
    @classmethod
    def _begins_with_a_scheme(cls, urls: SecretStr | None) -> SecretStr | None:
        if urls and not re.match(r"\s*(\w+://|$)", urls.get_secret_value()):
            raise ValueError("must be Apprise addresses, each beginning like mailto:// or slack://")
        return urls

    @field_validator(*_FOLDERS)
    @classmethod
    def _absolute(cls, path: Place | None) -> Place | None:
        return path.expanduser().resolve() if isinstance(path, Path) else path

    @field_validator("csv_delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("\\t", "tab"):
            return "\t"
        if delimiter and (len(delimiter.encode()) > 1 or delimiter.isalnum() or delimiter == '"'):
            raise ValueError("must be one punctuation character, or `tab`")
        return delimiter

    @property
    def ledger_kind(self) -> Literal["sqlite", "postgresql", "sqlserver"]:
        """The first two go with Delta tables: on a disk, and in object storage."""
        return _ledger_kind(self.connection_string)

    @property
    def embedded(self) -> "Settings":
        """For the warehouse in the data folder, whichever other these settings name."""
        return self.model_copy(update={"connection_string": None, "storage_url": None})

    @property
    def chosen_fleets(self) -> list[str]:
        """Empty for all of them."""
        return names_in(self.fleets)

    @property
    def key_prefix_parts(self) -> tuple[str, ...]:
        return tuple(self.key_prefix.split("/")) if self.key_prefix else ()

    def choosing(
        self, fleets: str | Sequence[str] | None, key_prefix: str | Sequence[str] | None
    ) -> "Settings":
        """With these in place of the settings' own, as far as they are given."""
        given = {}
        if fleets is not None:
            given["fleets"] = fleets if isinstance(fleets, str) else ",".join(map(str, fleets))
            if not names_in(given["fleets"]):
                raise TaxiError("`fleets` is empty. Name some, or leave it out for all of them.")
        if key_prefix is not None:
            text = key_prefix if isinstance(key_prefix, str) else "/".join(map(str, key_prefix))
            try:
                given["key_prefix"] = self._fits_in_a_key(text) or ""
            except ValueError:
                raise TaxiError(f"`key_prefix` {_PREFIX_FORM}.") from None
        return self.model_copy(update=given)

    def for_a_rehearsal(self, folder: Path) -> "Settings":
        """Whatever is written goes to that folder. The inbox and the shapes are the real ones."""
        own = {"data_dir": folder, "archive_directory": None, "input_directory": self.inbox}
        settings = self.embedded.model_copy(update=own)
        settings._real = self
        return settings

    @property
    def real(self) -> "Settings":
        """Those that a rehearsal stands in for, and otherwise the same."""
        return self._real or self

    @property
    def is_a_rehearsal(self) -> bool:
        return self._real is not None

    @property
    def store(self) -> Place:
        """Where all that must last is kept: landing, the quarantine, Bronze and stage files."""
        return ObjectPath(self.storage_url) if self.storage_url else self.data_dir

    @property
    def inbox(self) -> Place:
        return self.input_directory or self.store / "input"

    @property
    def bronze(self) -> Place:
        return self.archive_directory or self.store / "bronze"

    def in_bronze(self, path: str | None) -> Place:
        """A rehearsal first takes a copy of the real file, so that it can never touch that."""
        place = self.bronze / str(path)
        if self._real and not place.exists() and (real := self._real.in_bronze(path)).is_file():
            link_or_copy(real, place)
        return place

    @property
    def zone_shapes(self) -> Place:
        """The TLC's shapefile, once it has been fetched."""
        return self.real.store / "reference" / "taxi_zones.zip"

    @property
    def saved_report(self) -> Place:
        """Where a user may put the TLC's monthly report, if it cannot be fetched."""
        return self.store / "reference" / "data_reports_monthly.csv"

    @property
    def alert_addresses(self) -> list[str]:
        text = self.alert_urls.get_secret_value().strip() if self.alert_urls else ""
        return re.split(r"[\s,]+(?=\w+://)", text) if text else []

    @property
    def is_demo(self) -> bool:
        return (self.data_dir / SYNTHETIC_FOLDER).is_dir()

    @property
    def for_a_tick(self) -> "Settings":
        """Settings with no retries, since Dagster ends a sensor's tick after a minute."""
        timeout = min(10, self.http_timeout_seconds)
        without_retries = {
            "http_retries": 0,
            "http_timeout_seconds": timeout,
            "patience_seconds": 0,
        }
        return self.model_copy(update=without_retries)

    @property
    def dagster_home(self) -> Path:
        return self.data_dir / "dagster"


def names_in(text: str | None) -> list[str]:
    return [*dict.fromkeys(re.findall(r"\w+", (text or "").lower()))]


def _ledger_kind(text: SecretStr | None) -> Literal["sqlite", "postgresql", "sqlserver"]:
    if not text:
        return "sqlite"
    is_url = re.match(r"(?i)\s*postgres(ql)?(\+\w+)?:", text.get_secret_value())
    return "postgresql" if is_url else "sqlserver"


def load_settings(*, demo: bool = False, **overrides: Any) -> Settings:
    """A data folder that holds the demo is cut off from real trips, whatever else is set."""
    settings = _validated(overrides)
    if not (demo or settings.is_demo):
        return settings
    folder = settings.data_dir if settings.is_demo else settings.data_dir / "demo"
    elsewhere = dict.fromkeys(
        ("connection_string", "storage_url", "input_directory", "archive_directory", "alert_urls")
    )
    source = str(folder / SYNTHETIC_FOLDER / "trip-data")
    return settings.model_copy(update=elsewhere | {"data_dir": folder, "api_base_url": source})


def pinned(environment: Mapping[str, str]) -> dict[str, str]:
    """A variable that makes processes under Dagster see our part of `environment` as it is now.

    Dagster copies `.env` over the environment, which would let it beat `.env.local` and the shell.
    """
    return {_PINNED: json.dumps({k: v for k, v in environment.items() if k.startswith(PREFIX)})}


def _validated(overrides: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**_as_before_dagster() | dict(overrides))
    except ValidationError as error:
        problems = "; ".join(
            f"{PREFIX}{str(found['loc'][0]).upper()}: {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()
        )
        raise TaxiError(f"{problems}. Correct it in the environment or in .env.") from None


def _as_before_dagster() -> dict[str, Any]:
    """The settings that Dagster's copy of `.env` would otherwise overrule."""
    is_under_dagster_dev = "DAGSTER_IS_DEV_CLI" in os.environ
    if not (_PINNED in os.environ or is_under_dagster_dev):
        return {}
    shared, local = (dotenv_values(name, encoding="utf-8-sig") for name in (".env", ".env.local"))
    in_the_shell = json.loads(os.environ.get(_PINNED, "{}"))
    found = {name: value for name, value in local.items() if value and shared.get(name)}
    found |= {name: value for name, value in in_the_shell.items() if value}
    return {n.removeprefix(PREFIX).lower(): v for n, v in found.items() if n.startswith(PREFIX)}
