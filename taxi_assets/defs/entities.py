"""An entity's folder in Bronze as an asset, which a team's own assets can depend on."""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg

from taxi_assets.contracts.catalog import load_entities
from taxi_assets.contracts.entity import Entity
from taxi_assets.defs.step import Step
from taxi_assets.ledger.states import BatchState


def entity_assets(entities: Iterable[Entity], prefix: Sequence[str]) -> list[dg.AssetSpec]:
    """These assets cannot be launched. The job that takes a batch in reports it to them."""
    return [
        dg.AssetSpec(
            _key(entity, prefix),
            description=f"The files of {entity.entity} from {entity.source_system}, as they came.",
            group_name="bronze",
        )
        for entity in {entity.bronze_target: entity for entity in entities}.values()
    ]


def kept_in_this_run(step: Step) -> Iterator[dg.AssetMaterialization]:
    ledger, entities = step.warehouse.ledger, load_entities(step.worker.settings.contracts_dir)
    for batch in ledger.in_state(BatchState.KEPT, dagster_run_id=step.worker.run_id):
        file = ledger.import_of(batch)
        yield dg.AssetMaterialization(
            _key(entities[str(file.source_name)], step.worker.settings.key_prefix_parts),
            metadata={
                "rows": batch.rows,
                "batch": batch.batch_id,
                "path": dg.MetadataValue.path(str(step.intake.folders.in_bronze(file))),
            },
        )


def _key(entity: Entity, prefix: Sequence[str]) -> dg.AssetKey:
    return dg.AssetKey([*prefix, *entity.bronze_target.split(".")])
