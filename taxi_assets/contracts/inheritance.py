"""What a contract takes from others: it can extend the shipped one, or borrow another fleet's."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from taxi_assets.contracts.contract_file import ContractFile
from taxi_assets.contracts.model import words_in

Fields = dict[str, Any]
Files = dict[str, ContractFile]
# These describe one fleet, so they are never lent.
_NOT_LENT: Fields = {"core_table": None, "reported_as": {}}
_NOT_LENT |= {"file_name_pattern": None, "expected_rows": None}
_CONDITIONS = ("reject_when", "flag_when", "real_ride_when")


class _Borrow(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lender: str = Field(alias="from")
    columns: list[str] = []
    rules: list[str] = []
    flags: list[str] = []


def whole_fields(
    file: ContractFile, files: Files, shipped: Files
) -> tuple[Fields, list[ContractFile]]:
    """All of a fleet's fields, and the files that they came from.

    `files` has each fleet's file, which is the site's own where it has one.
    """
    if "extends" not in file.fields:
        return _with_borrowed(file, files, shipped)
    own = dict(file.fields)
    if own.pop("extends") != "shipped" or file.path.stem not in shipped:
        known = ", ".join(f"{fleet}.yaml" for fleet in shipped)
        raise file.mistake(f"must be `shipped`, in a file named one of {known}", ("extends",))
    base, read = _with_borrowed(shipped[file.path.stem], files, shipped)
    return _merged(base, own), [file, *read]


def _merged(base: Fields, changes: Fields, *, may_remove: bool = False) -> Fields:
    """Mappings merge at every depth. A rule or a flag that is set to null is taken away."""
    merged = dict(base)
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = _merged(base[name], value, may_remove=name in ("rules", "flags"))
        elif value is None and may_remove and name in base:
            del merged[name]
        else:
            merged[name] = value
    return merged


def _with_borrowed(
    file: ContractFile, files: Files, shipped: Files
) -> tuple[Fields, list[ContractFile]]:
    """The lender's fields, with only the columns, rules and flags named, under the file's own."""
    fields = dict(file.fields)
    if "borrow" not in fields:
        return fields, [file]
    borrow = file.validated(_Borrow, fields.pop("borrow"), "borrow")
    lender = files.get(borrow.lender)
    if lender and "extends" in lender.fields:  # an extension concerns only its own fleet
        lender = shipped.get(borrow.lender)
    if not lender or "borrow" in lender.fields:
        raise file.mistake("must name a contract that does not borrow itself", ("borrow", "from"))
    lent, original = lender.fields, shipped.get(borrow.lender, lender).fields
    for part in ("columns", "rules", "flags"):
        own, names = fields.get(part) or {}, getattr(borrow, part)
        if not isinstance(own, dict) or not all(isinstance(one, dict) for one in own.values()):
            raise file.mistake("expected names, each with its fields", (part,))
        # A site's whole copy of the lender may be older than the shipped flags.
        on_offer = (original.get(part, {}) if part == "flags" else {}) | lent.get(part, {})
        lacking = set() if part == "columns" else set(lent["columns"]) - set(fields["columns"])
        borrowed = {}
        for position, name in enumerate(names):
            if name not in on_offer:
                raise file.mistake(f"{borrow.lender} has no {name}", ("borrow", part, position))
            borrowed[name] = _usable(on_offer[name], original.get(part, {}).get(name, {}), lacking)
        fields[part] = {name: borrowed.get(name, {}) | own.get(name, {}) for name in (*names, *own)}
    if "roles" not in fields:
        lacking = set(lent["columns"]) - set(fields["columns"])
        fields["roles"] = _roles_without(lent["roles"], lacking)
    return lent | _NOT_LENT | fields, [file, lender]


def _usable(lent: Fields, original: Fields, lacking: set[str]) -> Fields:
    """If a site's edit needs a column that the borrower lacks, the shipped condition stays."""
    usable = dict(lent)
    for name in _CONDITIONS:
        if words_in(str(usable.get(name))) & lacking and name in original:
            usable[name] = original[name]
    if words_in(str(usable.get("real_ride_when"))) & lacking:
        del usable["real_ride_when"]
    return usable


def _roles_without(roles: Fields, lacking: set[str]) -> Fields:
    """A borrower need not have the columns of the roles that only zones and AllTrips use."""
    optional = ("dropoff_zone", "pickup_point", "dropoff_point", "fare")
    return {
        role: names
        for role, names in roles.items()
        if not (role in optional and words_in(str(names)) & lacking)
    }
