"""Finding the contracts and sources, and checking each before it is used."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.contract_file import ContractFile
from taxi_assets.contracts.entity import ENTITY_FIELDS, Entity
from taxi_assets.contracts.inheritance import whole_fields
from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import SOURCE_TYPES, DatabaseSource, PythonSource, Source
from taxi_assets.errors import TaxiError, WrongCall, first_line
from taxi_assets.storage.files import shipped

DEFAULT_FLEET = "yellow"
_SIGNS_OF_A_FLEET = {"extends", "borrow", "columns", "roles", "rules", "title", "first_month"}


class _Loaded(NamedTuple):
    fleets: dict[str, Contract]
    sources: dict[str, Source]
    entities: dict[str, Entity]


def load_contracts(folder: Path | None = None, *, try_rules: bool = True) -> dict[str, Contract]:
    """The shipped contracts by fleet, with those in `folder` added or taking their place.

    DuckDB tries the rules of those in `folder`. A query runs no rule, so it need not wait for that.
    """
    return _load(_texts(folder), try_rules).fleets


def contract_of(fleet: str | None, folder: Path | None) -> Contract:
    contracts = load_contracts(folder)
    if (fleet or DEFAULT_FLEET) not in contracts:
        raise WrongCall(f"There is no fleet {fleet!r}. Choose from: {', '.join(contracts)}.")
    return contracts[fleet or DEFAULT_FLEET]


def default_fleet(chosen: Sequence[str]) -> str:
    return DEFAULT_FLEET if DEFAULT_FLEET in chosen or not chosen else chosen[0]


def require_contract(name: str | None, folder: Path | None) -> None:
    """For the fleet or the entity of something that is already on record."""
    if name not in load_contracts(folder) | load_entities(folder):
        raise TaxiError(f"There is no contract for {name}. Set TAXIPIPELINE_CONTRACTS_DIR.")


def load_sources(folder: Path | None = None) -> dict[str, Source]:
    """The contracts that describe sources, by name."""
    return _load(_texts(folder), True).sources


def load_entities(folder: Path | None = None) -> dict[str, Entity]:
    """The contracts of data that is not trips, by name. Some of them are sources too."""
    return _load(_texts(folder), True).entities


def _texts(folder: Path | None) -> tuple[tuple[Path, bytes], ...]:
    if folder and not folder.is_dir():
        raise TaxiError(f"TAXIPIPELINE_CONTRACTS_DIR is {folder}, which is not a folder.")
    paths = {
        path.stem: path
        for place in filter(None, (shipped("contracts"), folder))
        for path in sorted([*place.glob("[!.]*.yaml"), *place.glob("[!.]*.yml")])
    }
    return tuple((path, path.read_bytes()) for path in paths.values())


@lru_cache(maxsize=2)
def _load(texts: tuple[tuple[Path, bytes], ...], try_rules: bool) -> _Loaded:
    files = {path.stem: _parsed(path, text) for path, text in texts}
    sources = {n: f for n, f in files.items() if str(f.fields.get("source_type")) in SOURCE_TYPES}
    fleets = {
        n: f for n, f in files.items() if n not in sources and _SIGNS_OF_A_FLEET & {*f.fields}
    }
    # Load a contract before those that borrow from it, so that errors name the right file.
    in_order = sorted(
        fleets, key=lambda fleet: (fleet != DEFAULT_FLEET, "borrow" in fleets[fleet].fields)
    )
    contracts = {fleet: _contract(fleets[fleet], fleets) for fleet in in_order}
    if try_rules and (own := [contract for contract in contracts.values() if contract.overrides]):
        with sql.connect() as db:
            for contract in own:
                _try_rules(db, contract, fleets[contract.fleet])
    entities = {
        name: _entity(file)
        for name, file in files.items()
        if name not in fleets and "fleet" not in file.fields
    }
    for name in files.keys() - {*fleets, *sources, *entities}:
        kinds = ", ".join(SOURCE_TYPES)
        raise files[name].mistake(f"with a `fleet`, must be one of {kinds}", ("source_type",))
    return _Loaded(contracts, {n: _source(f, contracts) for n, f in sources.items()}, entities)


@lru_cache(maxsize=64)
def _parsed(path: Path, text: bytes) -> ContractFile:
    return ContractFile(path, text)


def _source(file: ContractFile, contracts: dict[str, Contract]) -> Source:
    kind, fields = SOURCE_TYPES[file.fields["source_type"]], file.fields | {"name": file.path.stem}
    if "fleet" in fields and fields["fleet"] not in [*contracts]:
        raise file.mistake(f"must be one of {', '.join(contracts)}", ("fleet",))
    if kind is PythonSource:
        fields["folder"] = file.path.parent.absolute()
    if "fleet" not in fields:
        if kind is DatabaseSource and not fields.keys() & {"table", "query"}:
            fields["table"] = fields["entity"]
        fields = {
            n: v for n, v in fields.items() if n in kind.model_fields or n not in ENTITY_FIELDS
        }
    return file.validated(kind, fields)


def _entity(file: ContractFile) -> Entity:
    fields = {"source_type": "file"} | file.fields | {"name": file.path.stem}
    if not fields.keys() & {"domain", "entity", "bronze_target"}:
        raise file.mistake(
            "name the `fleet` of its trips or, for other data, its `domain`, `entity` and "
            "`bronze_target`",
            ("fleet",),
        )
    if str(fields["source_type"]) in SOURCE_TYPES:
        fields = {name: value for name, value in fields.items() if name in ENTITY_FIELDS}
    elif fields["source_type"] != "file":
        raise file.mistake(f"must be one of file, {', '.join(SOURCE_TYPES)}", ("source_type",))
    return file.validated(Entity, fields)


def _contract(file: ContractFile, files: dict[str, ContractFile]) -> Contract:
    originals = {path.stem: _parsed(path, text) for path, text in _texts(None)}
    fields, read = whole_fields(file, files, originals)
    overrides = [one.path.stem for one in read if one.path.parent != shipped("contracts")]
    return file.validated(
        Contract, fields | {"fleet": file.path.stem, "overrides": overrides, "key_prefix": ()}
    )


def _try_rules(db: sql.Duck, contract: Contract, file: ContractFile) -> None:
    columns = ", ".join(
        f"NULL::{column.duckdb_type} AS {sql.identifier(name)}"
        for name, column in contract.columns.items()
    )
    added = "NULL::DOUBLE AS duration_seconds, NULL::TIMESTAMP AS batch_month"
    db.execute(f"CREATE OR REPLACE TABLE trip AS SELECT {columns}, {added}")
    conditions = {("flags", code, "flag_when"): f.flag_when for code, f in contract.flags.items()}
    for code, rule in contract.rules.items():
        conditions["rules", code, "reject_when"] = rule.reject_when
        if rule.real_ride_when:
            conditions["rules", code, "real_ride_when"] = rule.real_ride_when
    for place, condition in conditions.items():
        try:
            result = db.table("trip").filter(condition).project(f"({condition})")
        except duckdb.Error as error:
            raise file.mistake(first_line(error), place) from None
        if [str(kind) for kind in result.types] != ["BOOLEAN"]:
            raise file.mistake("must be a condition, such as `fare_amount < 0`", place)
