"""What a tick says when it waits: each cause, with the next step."""

from collections.abc import Sequence

from taxi_assets.ledger.month_state import Month
from taxi_assets.operations.retries import Retries

_CAUSES_GIVEN = 10


def each_of(causes: Sequence[str]) -> str:
    more = len(causes) - _CAUSES_GIVEN
    rest = [f"And {more} more; see `taxi status`."] if more > 0 else []
    return " ".join([*causes[:_CAUSES_GIVEN], *rest])


def after_a_failure(name: str, retries: Retries, causes: Sequence[object]) -> str:
    """For something that was asked for, is not under way, and is still to be done."""
    why = " ".join(map(str, causes)) or "Its last run has the cause."
    return f"{name} failed, and is {retries.when(name)}. {why}"


def failures_of(month: Month) -> list[str]:
    return [str(problem) for problem in month.problems if problem.batch.error_message]
