"""Previewing a command's runs. They share one rehearsal, and Dagster hears nothing of it."""

from collections.abc import Sequence

from taxi_assets.contracts.catalog import contract_of, load_sources
from taxi_assets.defs.job_names import extract_job_name
from taxi_assets.operations.preview import Preview, previewing
from taxi_assets.runs.requests import Run
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.stages.requests import Request


def preview_runs(settings: Settings, reporter: Reporter, runs: Sequence[Run]) -> Preview:
    folder = settings.contracts_dir
    sources = {extract_job_name(name): one for name, one in load_sources(folder).items()}
    with previewing(settings, reporter) as previewer:
        for run in sorted(runs, key=lambda one: bool(one.month)):  # as loading.py orders them
            (request,) = map(Request.of, run.config.values())
            if run.month:
                tlc = open_tlc(previewer.settings, reporter) if request.fetch else None
                previewer.month(contract_of(run.fleet, folder), run.month, request, tlc)
            elif run.job in sources:
                previewer.source(sources[run.job], request)
            else:
                previewer.files(request)
        return previewer.result()
