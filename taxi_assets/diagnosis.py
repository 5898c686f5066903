"""One finding of `taxi doctor`."""

from collections.abc import Callable
from dataclasses import dataclass

from taxi_assets.errors import TaxiError


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    passed: bool
    detail: str


def examine(subject: str, check: Callable[[], str]) -> Diagnosis:
    """A check returns what it found, or raises the problem with its remedy."""
    try:
        return Diagnosis(subject, True, check())
    except TaxiError as problem:
        return Diagnosis(subject, False, str(problem))
