"""What an analyst's figures need of a trips file: its reversed trips, and its daily totals."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.staging.trips_scan import parquet, trips_in


def write_reversed(
    db: sql.Duck, contract: Contract, trips: Path, repeats: Path, target: Path
) -> None:
    query = sql.render(
        "duckdb/reversed_trips",
        contract=contract,
        trips=trips_in(contract, trips),
        repeats=parquet(repeats),
    )
    sql.write_parquet(db, query, target)


def daily_totals(contract: Contract, trips: Path, *left_out: Path) -> str:
    """A query for the totals of the valid trips whose `raw_id` is in none of `left_out`."""
    ids = " UNION ALL ".join(f"SELECT raw_id FROM {parquet(path)}" for path in left_out)
    rows = (
        f"{trips_in(contract, trips)} ANTI JOIN ({ids}) USING (raw_id) WHERE "
        "rejection_reason IS NULL"
    )
    return sql.render("daily_totals", roles=contract.roles, rows=rows, quoted=sql.identifier)
