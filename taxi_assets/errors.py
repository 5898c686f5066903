"""Errors that users are meant to read. Each names the cause and the next step."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class TaxiError(Exception):
    """A problem the user can act on; shown without a traceback."""


class WrongCall(TaxiError):
    """The arguments make no sense; nothing was done."""


class Cause(StrEnum):
    """Why a file was not taken, in the order of inspection."""

    MISSING = "missing"
    TOO_LARGE = "too_large"
    EMPTY = "empty"
    TYPE = "type"
    ENCODING = "encoding"
    DELIMITER = "delimiter"
    NAME = "name"
    SCHEMA = "schema"
    SCHEMA_DRIFT = "schema_drift"
    SEEN_BEFORE = "seen_before"
    CUT_SHORT = "cut_short"
    CORRUPT = "corrupt"
    AMBIGUOUS = "ambiguous"
    WRONG_MONTH = "wrong_month"
    VOLUME = "volume"
    LOOK_ALIKE = "look_alike"  # it may have another file's trips
    LARGE_CHANGE = "large_change"  # to a month that is loaded
    # Not the file's fault:
    UNREACHABLE = "unreachable"
    GAP = "gap"  # a stream has lost events, or has some that cannot be applied
    NOT_PUBLISHED = "not_published"
    TLC_IS_BLOCKING = "tlc_is_blocking"
    REPUBLISHED = "republished"  # and the new version of a loaded month could not be had
    BAD_REQUEST = "bad_request"
    INTERRUPTED = "interrupted"


# The TLC or a source had no file to give, which is no reason to fail a month that has its trips.
NO_FILE_GIVEN = (Cause.UNREACHABLE, Cause.TLC_IS_BLOCKING, Cause.NOT_PUBLISHED)


class Refusal(TaxiError):
    """A file cannot be loaded as it is. `{batch}` in the next step stands for its batch id."""

    def __init__(self, cause: Cause, problem: str, next_step: str) -> None:
        super().__init__(problem + ("" if problem.endswith("\n") else " ") + next_step)
        self.cause = cause
        self.problem = problem
        self.next_step = next_step

    def for_batch(self, batch_id: int) -> "Refusal":
        return Refusal(self.cause, self.problem, self.next_step.replace("{batch}", str(batch_id)))


def for_the_demo(message: str) -> str:
    """With `--demo` in each of its commands, which would otherwise act on the real data folder."""
    return re.sub(r"`(taxi (?!demo\b|db\b)(?![^`]*--demo)[^`]+)`", r"`\1 --demo`", message)


def first_line(error: object) -> str:
    """A library's error, cut down to fit in a sentence of ours."""
    if (
        isinstance(error, BaseException)
        and "Interrupt" in type(error).__name__ + str(error)[:20].title()
    ):
        return "Its run was cancelled"
    lines = str(error).strip().splitlines()
    line = lines[0] if lines else type(error).__name__
    # DuckDB wraps the error of a write in JSON.
    if wrapped := re.search(r'"exception_message":"((?:[^"\\]|\\.)*)"', line):
        line = wrapped[1].replace('\\"', '"')
    line = line[:400].rstrip(".")
    is_duckdbs_limit = type(error).__name__ == "OutOfMemoryException"
    return f"{line}; TAXIPIPELINE_MEMORY_LIMIT_MB sets the limit" if is_duckdbs_limit else line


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
