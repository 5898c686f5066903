"""The two resources. A field that is left out follows the TAXIPIPELINE_ settings."""

import os

import dagster as dg
import pyarrow as pa
from pydantic import Field

from taxi_assets.errors import TaxiError
from taxi_assets.operations.reading import Connection
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import PREFIX, Settings, load_settings
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.upgrades import upgraded

WAREHOUSE_KEY, TLC_KEY = "taxi_warehouse", "taxi_tlc"


class TaxiWarehouse(dg.ConfigurableResource[None]):
    """The warehouse and its ledger: embedded, unless there is a connection string."""

    data_dir: str | None = Field(
        default=None, description="Bronze, the quarantine and the embedded warehouse."
    )
    connection_string: str | None = Field(
        default=None, description="SQL Server's or PostgreSQL's. Give it as an EnvVar."
    )
    storage_url: str | None = Field(
        default=None, description="Object storage, for loaders that share no disk."
    )
    input_directory: str | None = Field(default=None, description="The inbox: a folder or a URL.")
    archive_directory: str | None = Field(
        default=None, description="Bronze, if it is kept elsewhere."
    )
    fleets: str | None = Field(default=None, description="`build_defs` sets this.")
    key_prefix: str | None = Field(default=None, description="`build_defs` sets this.")

    def query(self, sql: str) -> pa.Table:
        """The result of one read-only query, in the warehouse's own SQL."""
        return Connection(self.settings()).query(sql)

    def settings(self) -> Settings:
        own = {name: getattr(self, name) for name in TaxiWarehouse.model_fields}
        given = {name: value for name, value in own.items() if value is not None}
        return upgraded(load_settings(demo=False, **given))


class TaxiTlc(dg.ConfigurableResource[None]):
    """Where the TLC's files come from."""

    base_url: str | None = Field(
        default=None,
        description="An address or a folder. Give it as an EnvVar if it has a password.",
    )

    def client(self, settings: Settings, reporter: Reporter) -> Tlc:
        if self.base_url:
            # Loaded anew, so that the address is checked.
            address = load_settings(demo=False, api_base_url=self.base_url).api_base_url
            settings = settings.model_copy(update={"api_base_url": address})
        return open_tlc(settings, reporter)


def with_choice(warehouse: object, settings: Settings) -> object:
    """The resource carries the definitions' fleets and prefix to their steps and sensors."""
    if not isinstance(warehouse, TaxiWarehouse):
        raise TaxiError(f"With `fleets` or `key_prefix`, {WAREHOUSE_KEY} must be a TaxiWarehouse.")
    own = {name: getattr(warehouse, name) for name in warehouse.model_fields_set}
    return type(warehouse)(**own | {"fleets": settings.fleets, "key_prefix": settings.key_prefix})


def default_resources(settings: Settings) -> dict[str, object]:
    """Secrets go by EnvVar, so that the UI shows a variable's name and never its value."""

    def variable(name: str, value: str | None) -> str | None:
        # One that came from a .env file is not in the environment. The settings find it again.
        return (
            dg.EnvVar(PREFIX + name) if value and os.environ.get(PREFIX + name) == value else None
        )

    secret = settings.connection_string and settings.connection_string.get_secret_value()
    return {
        WAREHOUSE_KEY: TaxiWarehouse(
            connection_string=variable("CONNECTION_STRING", secret or None)
        ),
        TLC_KEY: TaxiTlc(base_url=variable("API_BASE_URL", settings.api_base_url)),
    }
