"""The state of each month, worked out from the ledger and today's contracts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.problems import UNFINISHED, Kind, Problem, open_problems, unfinished
from taxi_assets.ledger.records import Batch, CoreMonth
from taxi_assets.ledger.states import BatchState, BatchStatus
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.verdict import Judgement
from taxi_assets.months import as_ranges, current_month, may_be_unpublished, month_range
from taxi_assets.settings import Settings

Place = tuple[str, str | None]  # a fleet and a month; a file that could not be read may have none


class State(StrEnum):
    """If several states apply to a month, it gets the one that is listed first."""

    QUARANTINED = "quarantined"
    BLOCKED = "blocked"
    OUT_OF_DATE = "out of date"
    LOADED = "loaded"
    PARTIAL = "partial"
    UNLOADED = "unloaded"
    NOT_PUBLISHED = "not published"
    MISSING = "missing"


@dataclass(frozen=True)
class Month:
    fleet: str
    month: str
    batches: Sequence[Batch] = ()  # all but those that were replaced, oldest first
    problems: Sequence[Problem] = ()
    core: CoreMonth | None = None  # if it has ever been in core
    is_out_of_date: bool = False
    tlc_had_none: bool = False  # when it was last asked

    @property
    def current(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.is_current]

    @cached_property
    def judgement(self) -> Judgement:
        """It means something only if the month has `current` batches."""
        return Judgement(self.current, self.core)

    @property
    def trips(self) -> int:
        return sum(batch.count("loaded") for batch in self.current)

    @property
    def is_a_trial(self) -> bool:
        """Whether a file was loaded with --max-rows, and the whole official file was not."""
        is_whole = any(batch.is_whole_month for batch in self.current)
        return not is_whole and any(batch.is_partial for batch in self.current)

    @property
    def was_emptied(self) -> bool:
        """Whether its batches were all unloaded, or replaced by a file that lacks this month."""
        dropped = any(b.unloaded_at and b.state == BatchState.DROPPED for b in self.batches)
        return not self.current and bool(self.core or dropped)

    def apart_from_marts(self) -> "Month":
        """Without the problem that it has while its marts are behind core."""
        problems = [
            one
            for one in self.problems
            if one.kind != Kind.UNFINISHED or one.batch.state in UNFINISHED
        ]
        return replace(self, problems=problems)

    @property
    def kept_out(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.keeps_a_file_out]

    @property
    def state(self) -> State:
        if kinds := {problem.kind for problem in self.kept_out}:
            return State.QUARANTINED if Kind.QUARANTINED in kinds else State.BLOCKED
        if self.is_out_of_date:
            return State.OUT_OF_DATE
        if self.current:
            return State.LOADED if any(b.is_whole_month for b in self.current) else State.PARTIAL
        if self.was_emptied:
            return State.UNLOADED
        return State.NOT_PUBLISHED if self.tlc_had_none else State.MISSING

    @property
    def concerns(self) -> list[str]:
        """What is wrong with the month apart from its `problems`, each with the next step."""
        found = []
        if self.is_out_of_date:
            found.append(
                f"Built with an earlier contract. Run `taxi reprocess --stale --fleet {self.fleet}`"
                ", or turn on the sensor out_of_date_months."
            )
        if self.is_a_trial:
            found.append(_if_a_trial([self]))
        if self.judgement.needs_attention:
            found.append(f"Incomplete. {self.judgement.reason} {self.if_incomplete}")
        return found

    @property
    def if_incomplete(self) -> str:
        place = f"{self.month} --fleet {self.fleet}"
        return (
            f"If the file is wrong, `taxi load {place}` replaces it with the TLC's, and `taxi "
            f"unload {place}` takes it out. If the TLC's own file is like this, run `taxi accept "
            f'{place} --reason "as the TLC published it"`.'
        )

    @property
    def needs_attention(self) -> bool:
        return bool(self.concerns or any(p.kind != Kind.UNFINISHED for p in self.problems))

    @property
    def explanation(self) -> str:
        if wrong := [*map(str, self.problems), *self.concerns]:
            return " ".join(wrong)
        load = f"`taxi load {self.month} --fleet {self.fleet}`"
        return {
            State.LOADED: self.judgement.reason,
            State.PARTIAL: f"It has no official file, so it may lack trips. {load} loads that.",
            State.UNLOADED: f"Its batches were taken out. Materialize it, or run {load}.",
            State.NOT_PUBLISHED: "The TLC has not published it yet.",
            State.MISSING: f"Nothing is loaded. Materialize it, or run {load}.",
        }[self.state]


@dataclass
class Account:
    months: list[Month] = field(default_factory=list)  # those that the ledger knows of, in order
    problems: list[Problem] = field(default_factory=list)  # with those of files that have no month

    @property
    def concerns(self) -> list[str]:
        """Months with the same concern share a sentence."""
        alike: dict[tuple[str, str | None], list[Month]] = {}
        for month in self.months:
            for concern in month.concerns:
                # The sentence of trials names their batches, so it is made for them all.
                said = None if month.is_a_trial and concern == _if_a_trial([month]) else concern
                alike.setdefault((month.fleet, said), []).append(month)
        return [
            f"{fleet} {as_ranges(one.month for one in some)}: {said or _if_a_trial(some)}"
            for (fleet, said), some in alike.items()
        ]

    def of_fleet(self, fleet: str) -> list[Month]:
        """From its first month to its last, with the missing ones between them."""
        known = {month.month: month for month in self.months if month.fleet == fleet}
        span = month_range(min(known), max(known)) if known else []
        return [known.get(month) or Month(fleet, month) for month in span]


def _if_a_trial(months: Sequence[Month]) -> str:
    """For months of one fleet."""
    trials = [batch for month in months for batch in month.current if batch.is_partial]
    named = as_ranges(month.month for month in months).replace(",", "")
    own = "" if all(b.is_official for b in trials) else " Or load yours again without `--max-rows`."
    return (
        f"Only a trial of a file is loaded. `taxi load {named} --fleet {months[0].fleet}` loads "
        f"the TLC's whole file, and `taxi unload {' '.join(str(b.batch_id) for b in trials)}` "
        f"takes the trial out.{own}"
    )


def read_account(ledger: Ledger, contracts: dict[str, Contract], **only: str) -> Account:
    """Every month's state and open problems. `only` can give a `fleet` and a `source_month`."""
    # A file that had no month can be made good in any fleet, so `fleet` alone filters nothing.
    batches = ledger.batches(replaced_by_batch_id=None, **only if "source_month" in only else {})
    contracts = {
        fleet: _contract_to_compare_with(ledger, one, batches) for fleet, one in contracts.items()
    }
    in_core = {(one.fleet, one.source_month): one for one in ledger.core_months(**only)}
    of_month: defaultdict[Place, list[Batch]] = defaultdict(list)
    for batch in batches:
        of_month[batch.fleet, batch.source_month].append(batch)
    problems: defaultdict[Place, list[Problem]] = defaultdict(list)
    for problem in open_problems(ledger, contracts, batches):
        problems[problem.batch.fleet, problem.batch.source_month].append(problem)

    account = Account()
    for fleet, name in sorted({*of_month, *in_core}, key=lambda place: (place[0], place[1] or "")):
        if only.get("fleet", fleet) != fleet:
            continue
        its_batches, its_problems = of_month[fleet, name], problems[fleet, name]
        if name:
            core, contract = in_core.get((fleet, name)), contracts.get(fleet)
            if core and core.mart_version != core.data_version and not its_problems:
                built = [b for b in its_batches if b.batch_status == BatchStatus.COMPLETED]
                its_problems = [unfinished(batch) for batch in built[-1:]]
            built_with = {batch.contract_hash for batch in its_batches if batch.is_current}
            month = Month(
                fleet,
                name,
                its_batches,
                its_problems,
                core=core,
                is_out_of_date=bool(contract and built_with - {contract.hash}),
                tlc_had_none=any(_tlc_had_none(ledger, batch) for batch in its_batches[-1:]),
            )
            account.months += [month] if month.state != State.MISSING or its_problems else []
        account.problems += its_problems
    account.problems.sort(key=lambda problem: problem.batch.batch_id)
    return account


def read_month(ledger: Ledger, contract: Contract, month: str) -> Month:
    fleet = contract.fleet
    found = read_account(ledger, {fleet: contract}, fleet=fleet, source_month=month).months
    return found[0] if found else Month(fleet, month, tlc_had_none=month >= current_month())


def _contract_to_compare_with(
    ledger: Ledger, contract: Contract, batches: Sequence[Batch]
) -> Contract:
    """Use the last recorded contract if this user lacks it, or all months would look outdated."""
    built_with = {b.contract_hash for b in batches if b.is_current and b.fleet == contract.fleet}
    if built_with - {contract.hash}:
        last = next(reversed(recorded_contracts(ledger, contract.fleet).values()), contract)
        if set(last.overrides) - set(contract.overrides):
            return last
    return contract


def _tlc_had_none(ledger: Ledger, newest: Batch) -> bool:
    if newest.state != BatchState.REFUSED or not may_be_unpublished(newest.month):
        return False
    return ledger.import_of(newest).cause == Cause.NOT_PUBLISHED


def awaiting_zones(ledger: Ledger, settings: Settings, **equal: object) -> list[Batch]:
    """The current batches that were staged without the zones' shapes, if those are here now."""
    batches = ledger.without_zones(**equal)
    return batches if batches and settings.zone_shapes.exists() else []
