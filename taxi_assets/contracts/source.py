"""What the contract of a source may say: an API, a database, a stream or a Python function."""

import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from dotenv import dotenv_values
from pydantic import Field, model_validator

from taxi_assets.contracts.model import MistakeAt, Name, VolumeRule

_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


SECRET_NAME = re.compile(r"(?i)pass|pwd|token|secret|key|credential")


class _Source(VolumeRule):
    name: Name
    fleet: str | None = None  # without one, the contract is also an entity's
    source_system: Name
    interval_minutes: int = Field(60, ge=1)
    times: Literal["local", "utc"] | None = None


class ApiSource(_Source):
    source_type: Literal["api"]
    load_type: Literal["incremental"] = "incremental"
    # No credentials and no query: secrets come from the environment.
    endpoint: str = Field(pattern=r"^https?://[^@?#\s]+$")
    app_token_env: _Variable | None = None
    watermark_column: str = Field(pattern=r"^[a-z_][a-z0-9_]*$")
    start: date
    end: date | None = None
    window: Literal["month", "day"] = "month"
    page_size: int = Field(50_000, ge=1, le=500_000)


class DatabaseSource(_Source):
    source_type: Literal["database"]
    load_type: Literal["incremental", "full"]
    url_env: _Variable
    table: str | None = None
    query: str | None = None
    watermark_column: str | None = None
    updates_move_watermark: bool = False  # a promise, which spares reading every row
    primary_key: tuple[str, ...] = ()  # else the table's own, unless it is append-only
    on_delete: Literal["remove", "keep"] = "remove"
    append_only: bool = False
    rows_per_file: int = Field(5_000_000, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _variable_is_named_after_the_system(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"url_env": f"{fields.get('source_system')}_url".upper()} | fields

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise MistakeAt("give either `table` or `query`", "query" if self.query else "url_env")
        if self.load_type == "full" and self.watermark_column:
            raise MistakeAt("`full` takes no watermark_column", "load_type")
        if self.load_type == "incremental" and not (self.watermark_column or self.primary_key):
            raise MistakeAt("`incremental` needs a watermark_column or a primary_key", "load_type")
        if self.append_only and self.primary_key:
            raise MistakeAt("give `append_only` or `primary_key`, not both", "append_only")
        return self


class StreamSource(_Source):
    source_type: Literal["stream"]
    load_type: Literal["incremental"] = "incremental"
    brokers_env: _Variable
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    options: dict[str, str | int | bool] = Field({})  # librdkafka's
    options_env: dict[str, _Variable] = Field({})  # more, each with the variable that holds it
    primary_key: tuple[str, ...] = ()  # else a Debezium event's key
    append_only: bool = False  # a promise that events with the same Kafka key are different rows
    batch_events: int = Field(1_000_000, ge=1)
    batch_megabytes: int = Field(1000, ge=1)
    batch_seconds: float = Field(60, gt=0)

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if self.append_only and self.primary_key:
            raise MistakeAt("give `append_only` or `primary_key`, not both", "append_only")
        return self

    @model_validator(mode="after")
    def _keeps_no_secret(self) -> Self:
        for name in self.options:
            if SECRET_NAME.search(name) and not name.endswith((".location", ".url", ".keytab")):
                raise MistakeAt("name its variable under `options_env` instead", "options", name)
        return self


class PythonSource(_Source):
    source_type: Literal["python"]
    load_type: Literal["incremental", "full"] = "incremental"
    function: str = Field(pattern=r"^[\w./-]+:\w+$")  # after its module, or its file
    arguments: dict[str, Any] = Field({})
    arguments_env: dict[str, _Variable] = Field({})  # more, each with the variable that holds it
    primary_key: tuple[str, ...] = ()
    folder: Path  # the contract's, where a file is looked for. The reader sets this.


Source = ApiSource | DatabaseSource | StreamSource | PythonSource
SOURCE_TYPES: dict[str, type[Source]] = {
    "api": ApiSource,
    "database": DatabaseSource,
    "stream": StreamSource,
    "python": PythonSource,
}


def from_environment(variable: str) -> str | None:
    """From the environment, or from the files that stand in for it."""
    in_files = {
        **dotenv_values(".env", encoding="utf-8-sig"),
        **dotenv_values(".env.local", encoding="utf-8-sig"),
    }
    return os.environ.get(variable) or in_files.get(variable)
