"""What the contract of an API or a database source may say."""

import os
from datetime import date
from typing import Annotated, Literal, Self

from dotenv import dotenv_values
from pydantic import BaseModel, ConfigDict, Field, model_validator

from taxi_assets.contracts.model import MistakeAt, Name

_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class _Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name
    fleet: str
    source_system: Name
    interval_minutes: int = Field(60, ge=1)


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
    rows_per_file: int = Field(5_000_000, ge=1)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise MistakeAt("give either `table` or `query`", "query" if self.query else "url_env")
        if (self.load_type == "incremental") != bool(self.watermark_column):
            raise MistakeAt(
                "`incremental` needs a watermark_column, and `full` takes none", "load_type"
            )
        return self


Source = ApiSource | DatabaseSource
SOURCE_TYPES: dict[str, type[Source]] = {"api": ApiSource, "database": DatabaseSource}


def from_environment(variable: str) -> str | None:
    """From the environment, or from the files that stand in for it."""
    in_files = {
        **dotenv_values(".env", encoding="utf-8-sig"),
        **dotenv_values(".env.local", encoding="utf-8-sig"),
    }
    return os.environ.get(variable) or in_files.get(variable)
