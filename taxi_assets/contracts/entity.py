"""The contract of an *entity*: a dataset that is not trips, and whose last stop is Bronze."""

import hashlib
from collections.abc import Iterable
from typing import Any, ClassVar, get_args

from pydantic import Field, model_validator

from taxi_assets.contracts.model import Contract, Format, LandingRules, Name, plain_name

NO_FLEET = ""  # what the ledger has as the fleet of an entity's batches


class Entity(LandingRules):
    fleet: ClassVar[str] = NO_FLEET

    name: Name
    source_type: str
    expected_formats: tuple[Format, ...] = Field(get_args(Format), min_length=1)
    required_columns: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _one_format_is_a_list_of_one(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "expected_format" in fields and "expected_formats" not in fields:
            fields = dict(fields)
            fields["expected_formats"] = [fields.pop("expected_format")]
        return fields

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def columns_by_spelling(self) -> dict[str, str]:
        return {plain_name(name): name for name in self.required_columns}

    @property
    def always_expected(self) -> set[str]:
        return set(self.required_columns)

    @property
    def expected_schema(self) -> list[dict[str, object]]:
        return [{"name": name, "required": True} for name in self.required_columns]


AnyContract = Contract | Entity
ENTITY_FIELDS = {*Entity.model_fields, "expected_format"}


def fleets_among(contracts: Iterable[AnyContract]) -> list[Contract]:
    return [contract for contract in contracts if isinstance(contract, Contract)]
