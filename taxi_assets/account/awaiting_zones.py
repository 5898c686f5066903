"""Finding the months that must be rebuilt because the zones' shapes came after them."""

from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Ledger
from taxi_assets.settings import Settings


def awaiting_zones(ledger: Ledger, settings: Settings, **equal: object) -> list[Batch]:
    """The current batches that were staged without the zones' shapes, if those are here now."""
    batches = ledger.without_zones(**equal)
    return batches if batches and settings.zone_shapes.exists() else []
