"""The commands that end a problem, as `taxi status` and the report give them."""

import os
import shlex
import sys

from taxi_assets.errors import NO_FILE_GIVEN
from taxi_assets.ledger.problems import UNFINISHED, Problem
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger


def with_next_steps(ledger: Ledger, problem: Problem) -> str:
    """Its message, and the commands that this lacks: to try again, and to give the file up."""
    batch, message = problem.batch, problem.message
    if batch.state in UNFINISHED:
        return message
    again = None if problem.keeps_a_file_out else _load_again(problem, ledger.import_of(batch))
    if again and f"`{again}`" not in message:
        message += f" To try again, run `{again}`."
    if (unload := f"`taxi unload {batch.batch_id}`") not in message:
        message += f" To give it up, run {unload}."
    return message


def _load_again(problem: Problem, file: ImportFile) -> str | None:
    batch = problem.batch
    was_cut_off = batch.state == BatchState.ABANDONED
    if file.source_name and file.source_type != "file":
        return f"taxi load --source {file.source_name}"
    if batch.source_month and (file.cause in NO_FILE_GIVEN or (was_cut_off and file.etag)):
        return f"taxi load {batch.source_month} --fleet {batch.fleet}"
    if was_cut_off and batch.parent_batch_id:
        return f"taxi reprocess {batch.parent_batch_id}"
    is_there = os.path.exists(file.file_path)  # noqa: PTH110 (Path's raises without permission)
    if was_cut_off and file.fleet and is_there and "`" not in file.file_path:
        path = f'"{file.file_path}"' if sys.platform == "win32" else shlex.quote(file.file_path)
        return f"taxi load {path}"
    return None
