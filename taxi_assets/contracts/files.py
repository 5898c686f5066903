"""Reading contracts from YAML, and reporting a mistake with its file, line and field."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from taxi_assets import sql
from taxi_assets.contracts.model import Contract, MistakeAt
from taxi_assets.contracts.source import SOURCE_TYPES, Source
from taxi_assets.errors import TaxiError, WrongCall, first_line
from taxi_assets.files import shipped

DEFAULT_FLEET = "yellow"
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class ContractFile:
    """A YAML file that remembers where each value stands."""

    def __init__(self, path: Path, text: bytes) -> None:
        self.path = path
        try:
            self._root = yaml.compose(text, _Loader)
            self.fields: dict[str, Any] = yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise TaxiError(f"{path}:{line}: not valid YAML: {error.problem}.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise TaxiError(f"{path}: not valid YAML: {first_line(error)}.") from None
        if not isinstance(self.fields, dict):
            raise self.mistake("expected the fields of a contract", ())
        self._refuse_repeated_keys(self._root)

    def mistake(self, message: str, place: Sequence[str | int]) -> TaxiError:
        node, line = self._root, 1
        for step in place:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == str(step)]
                if found:
                    line, node = found[-1][0].start_mark.line + 1, found[-1][1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line + 1
        field = ".".join(str(step) for step in place if step != "[key]")
        return TaxiError(f"{self.path}:{line}: {field}: {message}. See docs/contracts.md.")

    def invalid(self, error: ValidationError, *within: str) -> TaxiError:
        # A misspelt field is both unknown and missing, and only the first has a line.
        found = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        cause = found.get("ctx", {}).get("error")
        if isinstance(cause, MistakeAt):
            return self.mistake(str(cause), found["loc"] + cause.path)
        message = "unknown field" if found["type"] == "extra_forbidden" else found["msg"]
        return self.mistake(message, (*within, *found["loc"]))

    def _refuse_repeated_keys(self, node: object, *place: str) -> None:
        # YAML would silently keep the last one, which loses a rule that was copied in haste.
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if key.value in seen:
                    raise self.mistake("given twice", (*place, key.value))
                seen.add(key.value)
                self._refuse_repeated_keys(value, *place, key.value)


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
    files = {path.stem: ContractFile(path, text) for path, text in texts}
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


class _Borrow(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lender: str = Field(alias="from")
    columns: list[str] = []
    rules: list[str] = []


def _with_borrowed(file: ContractFile, files: dict[str, ContractFile]) -> dict[str, Any]:
    """The lender's fields, with only the columns and rules named, under the file's own."""
    fields = dict(file.fields)
    if "borrow" not in fields:
        return fields
    try:
        borrow = _Borrow.model_validate(fields.pop("borrow"))
    except ValidationError as error:
        raise file.invalid(error, "borrow") from None
    if borrow.lender not in files or "borrow" in files[borrow.lender].fields:
        raise file.mistake("must name a contract that does not borrow itself", ("borrow", "from"))
    lent = files[borrow.lender].fields
    for part, names in (("columns", borrow.columns), ("rules", borrow.rules)):
        own = fields.get(part) or {}
        if not isinstance(own, dict) or not all(isinstance(one, dict) for one in own.values()):
            raise file.mistake("expected names, each with its fields", (part,))
        for position, name in enumerate(names):
            if name not in lent[part]:
                raise file.mistake(f"{borrow.lender} has no {name}", ("borrow", part, position))
        fields[part] = {
            name: (lent[part][name] if name in names else {}) | own.get(name, {})
            for name in (*names, *own)
        }
    return lent | {"core_table": None} | fields


def _contract(file: ContractFile, files: dict[str, ContractFile]) -> Contract:
    try:
        fields = _with_borrowed(file, files)
        read = [file, files[file.fields["borrow"]["from"]]] if "borrow" in file.fields else [file]
        overrides = [one.path.stem for one in read if one.path.parent != shipped("contracts")]
        return Contract.model_validate(fields | {"fleet": file.path.stem, "overrides": overrides})
    except ValidationError as error:
        raise file.invalid(error) from None


def _try_rules(db: sql.Duck, contract: Contract, file: ContractFile) -> None:
    columns = ", ".join(
        f"NULL::{column.duckdb_type} AS {sql.identifier(name)}"
        for name, column in contract.columns.items()
    )
    db.execute(
        f"CREATE OR REPLACE TABLE trip AS SELECT {columns}, NULL::DOUBLE AS duration_seconds"
    )
    for code, rule in contract.rules.items():
        place = ("rules", code, "reject_when")
        try:
            result = db.table("trip").project(f"({rule.reject_when})")
            db.table("trip").filter(rule.reject_when)
        except duckdb.Error as error:
            raise file.mistake(first_line(error), place) from None
        if [str(kind) for kind in result.types] != ["BOOLEAN"]:
            raise file.mistake("must be a condition, such as `fare_amount < 0`", place)
