"""Finding the contracts and sources, and checking each before it is used."""

from functools import lru_cache
from pathlib import Path

import duckdb
from pydantic import ValidationError

from taxi_assets import sql
from taxi_assets.contracts.contract_file import ContractFile
from taxi_assets.contracts.inheritance import whole_fields
from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import SOURCE_TYPES, Source
from taxi_assets.errors import TaxiError, WrongCall, first_line
from taxi_assets.files import shipped

DEFAULT_FLEET = "yellow"


def load_contracts(folder: Path | None = None, *, try_rules: bool = True) -> dict[str, Contract]:
    """The shipped contracts by fleet, with those in `folder` added or taking their place.

    A query runs no rule, so it need not wait for DuckDB to try them.
    """
    return _load(_texts(folder), try_rules)[0]


def contract_of(fleet: str | None, folder: Path | None) -> Contract:
    contracts = load_contracts(folder)
    if (fleet or DEFAULT_FLEET) not in contracts:
        raise WrongCall(f"There is no fleet {fleet!r}. Choose from: {', '.join(contracts)}.")
    return contracts[fleet or DEFAULT_FLEET]


def load_sources(folder: Path | None = None) -> dict[str, Source]:
    """The API and database sources among them, by name."""
    return _load(_texts(folder), True)[1]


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
def _load(
    texts: tuple[tuple[Path, bytes], ...], try_rules: bool
) -> tuple[dict[str, Contract], dict[str, Source]]:
    files = {path.stem: _parsed(path, text) for path, text in texts}
    fleets = {
        name: f for name, f in files.items() if str(f.fields.get("source_type")) not in SOURCE_TYPES
    }
    # A lender goes first, so that its mistakes are reported where they stand.
    in_order = sorted(
        fleets, key=lambda fleet: (fleet != DEFAULT_FLEET, "borrow" in fleets[fleet].fields)
    )
    contracts = {fleet: _contract(fleets[fleet], fleets) for fleet in in_order}
    if try_rules:
        with sql.connect() as db:
            for fleet, contract in contracts.items():
                _try_rules(db, contract, fleets[fleet])
    return contracts, {
        name: _source(file, contracts) for name, file in files.items() if name not in fleets
    }


@lru_cache(maxsize=64)
def _parsed(path: Path, text: bytes) -> ContractFile:
    return ContractFile(path, text)


def _source(file: ContractFile, contracts: dict[str, Contract]) -> Source:
    try:
        source = SOURCE_TYPES[file.fields["source_type"]].model_validate(
            file.fields | {"name": file.path.stem}
        )
    except ValidationError as error:
        raise file.invalid(error) from None
    if source.fleet not in contracts:
        raise file.mistake(f"must be one of {', '.join(contracts)}", ("fleet",))
    return source


def _contract(file: ContractFile, files: dict[str, ContractFile]) -> Contract:
    originals = {path.stem: _parsed(path, text) for path, text in _texts(None)}
    fields, read = whole_fields(file, files, originals)
    overrides = [one.path.stem for one in read if one.path.parent != shipped("contracts")]
    try:
        return Contract.model_validate(fields | {"fleet": file.path.stem, "overrides": overrides})
    except ValidationError as error:
        raise file.invalid(error) from None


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
