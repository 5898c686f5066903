"""A run to launch, and what came of it. Both can be sent to another process."""

from dataclasses import dataclass, field
from typing import Any

from taxi_assets.defs import job_names


@dataclass(frozen=True)
class Run:
    job: str
    config: dict[str, dict[str, Any]] = field(default_factory=dict)  # by step
    fleet: str | None = None
    month: str | None = None
    resumes: tuple[int, ...] = ()  # batches of an earlier command, which this one answers for

    @property
    def place(self) -> str:
        return f"{self.fleet} {self.month}" if self.month else self.job

    @property
    def asks_the_tlc(self) -> bool:
        return any(config.get("fetch") for config in self.config.values())


@dataclass(frozen=True)
class Outcome:
    run: Run
    run_id: str | None  # None if it was not launched
    error: str | None
    warnings: list[str] = field(default_factory=list)
    core: dict[str, Any] = field(default_factory=dict)  # the metadata of core's materialization


def month_run(fleet: str, month: str, **landing: Any) -> Run:
    """By default it takes nothing new, and carries on what waits for the month."""
    config = {"fetch": False, "inbox_files": []} | landing
    return Run(
        job_names.load_job_name(fleet),
        {job_names.step_name(fleet, "landing"): config},
        fleet,
        month,
    )


def intake_run(**config: Any) -> Run:
    return Run(job_names.INTAKE_JOB, {job_names.INTAKE_STEP: config})


def extract_run(source: str, **config: Any) -> Run:
    return Run(job_names.extract_job_name(source), {job_names.extract_step_name(source): config})
