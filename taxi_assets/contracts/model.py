"""What a contract may say, and what follows from it. catalog.py reads the YAML."""

import hashlib
import re
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, model_validator

from taxi_assets.months import MONTH, current_month, month_range

UNREADABLE = "T001"
MALFORMED = "T002"
MAX_TEXT_LENGTH = 255
FLEET_NAME = "fleet_name"  # among raw rows, the column in which a file names each row's fleet

# Columns that the pipeline adds beside a contract's own.
RESERVED_NAMES = frozenset(
    {"batch_id", "raw_id", "trip_id", "source_raw_id", "source_month", "source_line_number"}
    | {"malformed_line", "rejected_text", "rejection_rule", "rejection_reason"}
    | {"unknown_words", "duration_seconds", "trip_duration_minutes", "row_hash", "loaded_at"}
    | {"is_duplicate", "duplicate_of", "is_reversed", FLEET_NAME}
    | {"batch_month", "quality_flags", "pickup_zone_id", "dropoff_zone_id"}
)
_TYPE = r"^(SMALLINT|INT|BIGINT|DATETIME2\(3\)|CHAR\(1\)|TEXT|DECIMAL\(([1-9]|1[0-8]),[1-6]\))$"

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,59}$")]
RuleCode = Annotated[str, Field(pattern=r"^[A-SU-Z][0-9]{3}$")]
Share = Annotated[float, Field(ge=0, le=1)]
Kind = Literal["integer", "decimal", "time", "text"]
# What a flag can spoil. A trip whose `date` is spoiled has no day to be counted on.
Measure = Literal["date", "duration", "distance", "revenue", "tips"]
Format = Literal["parquet", "csv", "json", "excel", "xml"]


class MistakeAt(ValueError):
    """A mistake that shows only when fields are compared. `path` names the faulty field."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Column(_Part):
    type: str = Field(pattern=_TYPE)
    description: str = ""
    aliases: tuple[str, ...] = ()
    words: dict[StrictStr, StrictInt | StrictStr | None] = {}  # None leaves the value empty
    filled_from: Name | None = None
    in_core: bool = True  # if not, it ends in staging

    @property
    def kind(self) -> Kind:
        if self.type.endswith("INT"):
            return "integer"
        if self.type.startswith("DECIMAL"):
            return "decimal"
        return "time" if self.type.startswith("DATETIME") else "text"

    @property
    def scale(self) -> int:
        return int(self.type[-2])

    @property
    def max_length(self) -> int:
        return 1 if self.type == "CHAR(1)" else MAX_TEXT_LENGTH

    @property
    def duckdb_type(self) -> str:
        return {"time": "TIMESTAMP", "text": "VARCHAR"}.get(self.kind, self.type)

    @model_validator(mode="after")
    def _words_fit_the_type(self) -> Self:
        wanted = {"integer": int, "text": str}.get(self.kind)
        for word, value in self.words.items():
            if not wanted or type(value) not in (wanted, type(None)):
                raise MistakeAt(f"{value!r} does not fit a {self.type} column", "words", word)
        return self


class Rule(_Part):
    name: Name
    reject_when: str
    reason: str = Field(pattern=r"^[^;]{1,200}$")  # a semicolon separates reasons
    tolerance: Share = 0.01
    note: str = ""
    real_ride_when: str | None = None  # the row is rejected all the same, and counted apart


class Flag(_Part):
    """Like a rule, but its trips stay in core. The marts leave out the measures that it spoils."""

    name: Name
    flag_when: str
    reason: str = Field(pattern=r"^[^;]{1,200}$")
    spoils: tuple[Measure, ...]
    tolerance: Share = 0.01
    note: str = ""


class Roles(_Part):
    """The columns that mean something to the pipeline itself."""

    pickup: Name
    dropoff: Name
    vendor: Name
    pickup_zone: Name | None = None
    distance: Name | None = None
    tips: Name | None = None
    revenue: tuple[Name, ...] = ()
    dropoff_zone: Name | None = None
    pickup_point: tuple[Name, Name] | None = None  # longitude and latitude
    dropoff_point: tuple[Name, Name] | None = None
    fare: Name | None = None
    license: Name | None = None  # the company's, where a fleet has several operators


class Reversals(_Part):
    same: tuple[Name, ...] = Field(min_length=1)
    opposite: tuple[Name, ...] = Field(min_length=1)


class FleetSigns(_Part):
    """Column names and values that tell fleets apart when their files have the same columns."""

    columns: dict[str, dict[StrictStr, str]] = {}  # a column's name, its values, and their fleets
    mixed_aliases: dict[Name, tuple[str, ...]] = {}  # hold in files that have such a column
    telltale_names: dict[str, str] = {}  # a name, or `a + b`, that only one fleet's own files use


class Gate(_Part):
    max_rejected_share: Share = 0.25
    min_rows: int = Field(1000, ge=1)

    def objection(self, rows: int, rejected: int, *, may_be_few: bool = False) -> str | None:
        if rejected == rows and not (may_be_few and rows < self.min_rows):
            return f"none of its {rows:,} rows is valid"
        if rows >= self.min_rows and rejected / rows > self.max_rejected_share:
            return (
                f"{rejected:,} of its {rows:,} rows are rejected ({rejected / rows:.1%}; "
                f"the limit is {self.max_rejected_share:.0%})"
            )
        return None


class ChangeLimits(_Part):
    """How much one swap may change a loaded month before it is held."""

    max_removed_share: Share = 0.1
    max_revenue_share: float = Field(0.1, ge=0)
    min_trips: int = Field(20, ge=1)  # fewer removed or changed trips are never held


class ExpectedRows(_Part):
    min: int = Field(0, ge=0)
    max: int | None = Field(None, ge=1)


class VolumeRule(_Part):
    """How many rows an arrival should have, and what becomes of one that does not."""

    expected_rows: ExpectedRows | None = None  # else earlier arrivals tell what is usual
    on_unusual_volume: Literal["warn", "quarantine"] = "warn"


class LandingRules(VolumeRule):
    """What intake needs to take a file as far as Bronze."""

    source_system: Name
    domain: Name
    entity: Name
    load_type: Literal["incremental", "full"] = "incremental"
    expected_formats: tuple[Format, ...] = Field(min_length=1)
    file_name_pattern: str | None = Field(None, min_length=1)
    landing_retention_days: int = Field(15, ge=0)
    bronze_target: str = Field(pattern=r"^bronze(\.[a-z][a-z0-9_]*)+$")
    allow_schema_evolution: bool = True
    on_schema_drift: Literal["warn", "quarantine"] = "warn"

    @property
    def forbids_new_columns(self) -> bool:
        return self.on_schema_drift == "quarantine" or not self.allow_schema_evolution


class Contract(LandingRules):
    fleet: str = Field(pattern=r"^[a-z][a-z0-9]{0,19}$")
    title: str
    first_month: str = Field(pattern=f"^{MONTH.pattern}$")
    core_table: str | None = Field(None, pattern=r"^[A-Z][A-Za-z0-9]{0,39}$")
    source_type: Literal["file"] = "file"
    zoned_times: Literal["local", "utc"] | None = None  # for files whose times are labelled UTC

    columns: dict[Name, Column]
    required_columns: tuple[Name, ...]
    required_any_of: tuple[tuple[Name, ...], ...] = ()
    primary_key: tuple[Name, ...] = ()
    primary_key_when_present: tuple[Name, ...] = ()
    no_key_without: tuple[Name, ...] = ()
    fleet_signs: FleetSigns = FleetSigns()
    roles: Roles
    reversals: Reversals | None = None
    rules: dict[RuleCode, Rule]
    flags: dict[RuleCode, Flag] = Field({}, max_length=50)
    # The licence classes of the TLC's monthly report that its files hold, each with any last month.
    reported_as: dict[str, Annotated[str, Field(pattern=f"^{MONTH.pattern}$")] | None] = {}
    unreadable_tolerance: Share = 0.01
    gate: Gate = Gate()
    change_limits: ChangeLimits = ChangeLimits()

    # The files of TAXIPIPELINE_CONTRACTS_DIR that it was read from. The reader sets this.
    overrides: tuple[str, ...] = ()
    # What its assets' keys begin with. The definitions set this, and it is never stored.
    key_prefix: tuple[str, ...] = Field((), exclude=True)

    @property
    def tables(self) -> dict[str, str]:
        """Qualified table names, by layer."""
        stem = f"{self.fleet.capitalize()}Trip"
        return {
            "raw": f"landing.{stem}Raw",
            "clean": f"staging.{stem}Clean",
            "rejected": f"staging.{stem}Rejected",
            "core": f"core.{self.core_table or stem}",
            "daily": f"mart.{stem}DailyZone",
        }

    @property
    def other_core_name(self) -> str | None:
        """The name that its core would have by the other tables' pattern, which is a view of it."""
        name = f"core.{self.fleet.capitalize()}Trip"
        return None if name == self.tables["core"] else name

    @property
    def core_columns(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.in_core}

    @property
    def always_expected(self) -> set[str]:
        """A batch of events has these columns even if no event does, so that rules judge it."""
        return {*self.required_columns, *next(iter(self.required_any_of), ())}

    @property
    def expected_schema(self) -> list[dict[str, object]]:
        return [
            {"name": name, "type": column.type, "aliases": column.aliases}
            | {"required": name in self.required_columns}
            for name, column in self.columns.items()
        ]

    @property
    def key_columns(self) -> tuple[str, ...]:
        return self.primary_key + self.primary_key_when_present

    def has_key(self, columns: Collection[str]) -> bool:
        """Whether a file with these of the contract's columns has the key.

        A single row also has no key if all of `no_key_without` are NULL in it.
        """
        needed = self.no_key_without
        return bool(self.primary_key) and (not needed or any(name in columns for name in needed))

    @property
    def months(self) -> list[str]:
        return month_range(self.first_month, current_month())

    @property
    def reasons(self) -> dict[str, str]:
        """Every rejection code with its meaning, in order of precedence."""
        technical = {MALFORMED: "the line is malformed", UNREADABLE: "a value is unreadable"}
        return technical | {code: rule.reason for code, rule in self.rules.items()}

    @property
    def tolerances(self) -> list[tuple[tuple[str, ...], str, float]]:
        """The codes that are judged together, with their meaning and their tolerance."""
        unreadable = "a value is unreadable or the line is malformed"
        return [((code,), rule.reason, rule.tolerance) for code, rule in self.rules.items()] + [
            ((UNREADABLE, MALFORMED), unreadable, self.unreadable_tolerance)
        ]

    @property
    def all_tolerances(self) -> list[tuple[tuple[str, ...], str, float]]:
        """Those of the rules, and then those of the flags."""
        of_flags = [((code,), flag.reason, flag.tolerance) for code, flag in self.flags.items()]
        return self.tolerances + of_flags

    @cached_property
    def hash(self) -> str:
        """It covers the fields that can change a batch's rows, and so not the tolerances."""
        fields = self.model_dump_json(
            include={
                "columns": {"__all__": {"type", "aliases", "words", "filled_from"}},
                "rules": {"__all__": {"reject_when", "reason", "real_ride_when"}},
                "flags": {"__all__": {"flag_when", "spoils"}},
                "primary_key": True,
                "primary_key_when_present": True,
                "no_key_without": True,
                "roles": True,
                "reversals": True,
            }
        )
        return hashlib.sha256(fields.encode()).hexdigest()

    @cached_property
    def columns_by_spelling(self) -> dict[str, str]:
        return {
            plain_name(spelling): name
            for name, column in self.columns.items()
            for spelling in (name, *column.aliases)
        }

    @cached_property
    def fleet_words(self) -> dict[str, dict[str, str]]:
        """`fleet_signs.columns` by plain names, without those that are the contract's own."""
        return {
            plain_name(name): {plain_name(word): fleet for word, fleet in words.items()}
            for name, words in self.fleet_signs.columns.items()
            if plain_name(name) not in self.columns_by_spelling
        }

    def columns_in(self, code: str) -> list[str]:
        """The columns that a rule or a flag reads."""
        rule = self.rules.get(code)
        words = words_in(rule.reject_when if rule else self.flags[code].flag_when)
        if "duration_seconds" in words:
            words |= {self.roles.pickup, self.roles.dropoff}
        return [name for name in self.columns if name in words]

    def spoiling(self, measure: Measure) -> list[str]:
        """The codes of the flags whose trips the marts leave out of this measure."""
        return [code for code, flag in self.flags.items() if measure in flag.spoils]

    @property
    def zone_sources(self) -> dict[str, tuple[str | None, tuple[str, str] | None]]:
        """Each zone column that the pipeline adds, with the file's zone and point behind it."""
        roles = self.roles
        sources = {
            "pickup_zone_id": (roles.pickup_zone, roles.pickup_point),
            "dropoff_zone_id": (roles.dropoff_zone, roles.dropoff_point),
        }
        return {name: source for name, source in sources.items() if any(source)}

    def has_points(self, columns: Collection[str]) -> bool:
        """Whether a file with these columns has coordinates to find zones from."""
        return any(point and set(point) <= set(columns) for _, point in self.zone_sources.values())

    def official_name(self, month: str, suffix: str = ".parquet") -> str:
        return f"{self.fleet}_tripdata_{month}{suffix}"

    @model_validator(mode="after")
    def _names_are_unambiguous(self) -> Self:
        for name, column in self.columns.items():
            if name in RESERVED_NAMES:
                raise MistakeAt("the pipeline adds a column of this name itself", "columns", name)
            for spelling in (name, *column.aliases):
                other = self.columns_by_spelling[plain_name(spelling)]
                if other != name:
                    raise MistakeAt(f"{spelling} also names the column {other}", "columns", name)
        return self

    @model_validator(mode="after")
    def _columns_exist(self) -> Self:
        mentions = self.model_dump(
            include={"required_columns", "required_any_of", "roles", "reversals"}
            | {"primary_key", "primary_key_when_present", "no_key_without"}
        )
        self._check_mentions(mentions)
        feeders = {column.filled_from for column in self.columns.values()}
        for name in self.columns.keys() - self.core_columns.keys():
            if name not in feeders or name in words_in(str(mentions)):
                raise MistakeAt(
                    "is only for a column that just fills another", "columns", name, "in_core"
                )
        for name, column in self.columns.items():
            other = self.columns.get(column.filled_from or name)
            if other is None or other.type != column.type:
                message = f"must name a {column.type} column"
                raise MistakeAt(message, "columns", name, "filled_from")
        for code in self.flags.keys() & self.rules.keys():
            raise MistakeAt("a rule has this code too", "flags", code)
        for role in ("pickup", "dropoff"):
            if self.columns[getattr(self.roles, role)].kind != "time":
                raise MistakeAt("must be a DATETIME2(3) column", "roles", role)
        if self.roles.pickup not in self.required_columns:
            raise MistakeAt(f"must include {self.roles.pickup}", "required_columns")
        if self.key_columns and self.roles.pickup not in self.primary_key:
            # Duplicates are only looked for among batches that share a pickup month.
            raise MistakeAt(f"must include {self.roles.pickup}", "primary_key")
        return self

    def _check_mentions(self, value: object, *path: str | int) -> None:
        if isinstance(value, dict | tuple):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                self._check_mentions(inner, *path, step)
        elif value is not None and value not in self.columns:
            raise MistakeAt(f"{value} is not one of the columns", *path)


def words_in(condition: str) -> set[str]:
    return set(re.findall(r"\w+", condition.lower()))


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """A column name without what differs between savings: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def snake_case(table: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", table).lower()
