"""Off the normal path: doing, and announcing, the work of steps that will not run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from taxi_assets.defs import checks, core, landing, marts, staging
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.job_names import step_name
from taxi_assets.defs.month_step import Events, MonthStep, Result
from taxi_assets.defs.resources import TaxiTlc
from taxi_assets.stages.core.month import Movement, load_core
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.staging.month import stage_month

STAGES = ("landing", "staging", "core", "marts")


def rebuild_input(step: MonthStep, stage: str, tlc: TaxiTlc) -> Events:
    """Land, and for core also stage, what is waiting or out of date.

    A run that is executed again from a file's failure first looks for the mended file.
    """
    run, why = step.context.run, f"Rebuilt for {stage}."
    if not step.has_step("landing") and not (stage == "core" and step.has_step("staging")):
        with step.lock():
            if run.parent_run_id and step.problems.kept_out_earlier():
                steps: Any = run.run_config.get("ops", {})
                given = steps.get(step_name(step.contract.fleet, "landing"), {})
                landing.take_in(step, LandingConfig(**given.get("config", {})), tlc)
            landed = land_month(*step.stage_arguments)
        yield from step.announce(landing.results(step) if landed else [], why)
    if stage == "core" and not step.has_step("staging"):
        with step.lock():
            staged = stage_month(*step.stage_arguments)
        yield from step.announce(staging.results(step) if staged else [], why)


def update_marts(step: MonthStep) -> Events:
    """Without this, a run that ends with core would leave the marts with the old trips."""
    months = step.ledger.core_months(fleet=step.contract.fleet)
    if any(one.mart_version != one.data_version for one in months):
        yield from marts.total_other_months(step)
        yield from step.announce(marts.results(step), "Brought up to date with core.")


def finish_month(step: MonthStep, stages: Sequence[str], why: str) -> Events:
    """Take what waits for the month through these stages."""
    with step.lock():
        if "landing" in stages:
            land_month(*step.stage_arguments)
        if "staging" in stages:
            stage_month(*step.stage_arguments)
    if "core" not in stages:
        yield from step.announce(as_they_stand(step, stages), why)
        return
    movement = load_core(*step.stage_arguments)
    yield from marts.total_other_months(step)
    state = step.problems.state
    is_there = state.current or state.was_emptied
    yield from step.announce(as_they_stand(step, stages, movement), why if is_there else None)
    yield from core.announce_changes(step)


def load_other_months(step: MonthStep) -> Events:
    """A file of the inbox that a month's run took in can turn out to be another month's."""
    taken = step.ledger.taken_in_by(step.context.run.run_id)
    places = {(batch.fleet, batch.month) for batch in taken if batch.is_waiting or batch.is_current}
    why = f"Its file was taken in by the run of {step.contract.fleet} {step.month}."
    for fleet, month in sorted(places - {(step.contract.fleet, step.month)}):
        other = replace(step, contract=step.step.contracts[fleet], month=month)
        yield from finish_month(other, STAGES, why)


def as_they_stand(
    step: MonthStep, stages: Sequence[str], movement: Movement | None = None
) -> list[Result]:
    """The stages' results, without those that would pass only because no row was ever there."""
    state = step.problems.state
    is_in_core = bool(state.current or state.was_emptied)
    has_landed = is_in_core or bool(step.problems.standing_batches())
    found = []
    if "landing" in stages:
        accepted = checks.files_accepted(step.problems.of_files())
        found += landing.results(step) if has_landed else [Result("raw", "", {}, [accepted])]
    if "staging" in stages and has_landed:
        found += staging.results(step)
    if "core" in stages:
        alone = [Result("core", "", {}, [checks.month_state(state)])]
        found += core.results(step, movement) if is_in_core else alone
    if "marts" in stages and is_in_core:
        found += marts.results(step)
    return found
