"""The list of a fleet's landing and staging files, which the views read in place of the ledger."""

from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger import tables
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger


def listing_entries(ledger: Ledger, fleet: str) -> list[dict[str, Any]]:
    """One for each file. One of the kind `bronze` stands for a batch's raw rows."""
    batch, output, file = tables.batches.c, tables.stage_outputs.c, tables.imports.c
    only_landings = sa.case((output.stage == "landing", output.facts))
    entries: list[dict[str, Any]] = []
    for batch_id, month, stage, stored, facts, bronze_path in ledger.select(
        sa.select(
            *batch["batch_id", "source_month"],
            *output["stage", "files"],
            sa.type_coerce(only_landings, sa.JSON),
            file.bronze_path,
        )
        .where(output.batch_id == batch.batch_id, file.import_file_id == batch.import_file_id)
        .where(batch.fleet == fleet, batch.state.in_(WITH_ROWS), batch.state != BatchState.ACCEPTED)
        .order_by(batch.batch_id, output.stage)
    ):
        owner = {"batch_id": batch_id, "source_month": month}
        entries += [
            owner | {"kind": one["kind"], "path": f"{one['kind']}/{one['name']}"} for one in stored
        ]
        if stage == "landing" and not stored:
            columns = {name: source["expression"] for name, source in facts["columns"].items()}
            entries.append(owner | {"kind": "bronze", "path": bronze_path, "columns": columns})
    return entries
