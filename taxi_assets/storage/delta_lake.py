"""What the deltalake library must be told: how to reach a table, and what is in a data file."""

import json
import os
from collections.abc import Collection
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from taxi_assets.storage.objects import Place

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# Its client reads each cloud's usual variables by itself, but not Azure's connection string.
_AZURE_OPTIONS = {
    "AccountName": "account_name",
    "AccountKey": "account_key",
    "SharedAccessSignature": "sas_token",
}


def storage_options(table: Place) -> dict[str, str]:
    scheme, is_a_url, _ = str(table).partition("://")
    if not is_a_url:
        return {}
    options = {"max_retries": "3"}
    endpoint = ""
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
        options |= {"aws_endpoint_url": endpoint} if endpoint else {}
    elif scheme == "az":
        parts = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
        given = dict(part.partition("=")[::2] for part in parts)
        options |= {ours: given[name] for name, ours in _AZURE_OPTIONS.items() if name in given}
        endpoint = given.get("BlobEndpoint", "")
        if not endpoint and given.keys() >= {"AccountName", "EndpointSuffix"}:
            protocol = given.get("DefaultEndpointsProtocol", "https")
            endpoint = f"{protocol}://{given['AccountName']}.blob.{given['EndpointSuffix']}"
        options |= {"azure_storage_endpoint": endpoint} if endpoint else {}
    return options | ({"allow_http": "true"} if endpoint.startswith("http://") else {})


def statistics(footer: "pq.FileMetaData", columns: Collection[str]) -> str:
    """Delta's statistics for a Parquet file, with which readers pass over it unopened."""
    found: dict[str, dict[str, Any]] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    places = {footer.schema.column(at).path: at for at in range(footer.num_columns)}
    for name in places.keys() & set(columns):
        chunks = [group.column(places[name]).statistics for group in groups]
        if not all(chunk and chunk.has_null_count for chunk in chunks):
            continue
        found["nullCount"][name] = sum(chunk.null_count for chunk in chunks)
        filled = [chunk for chunk in chunks if chunk.num_values]
        if filled and all(chunk.has_min_max for chunk in filled):
            try:
                low, high = min(c.min for c in filled), max(c.max for c in filled)
            except (ValueError, OverflowError):  # a time that Python cannot hold
                continue
            if None not in (bounds := (_as_json(low), _as_json(high))):
                found["minValues"][name], found["maxValues"][name] = bounds
    return json.dumps({"numRecords": footer.num_rows} | found, sort_keys=True)


def _as_json(value: object) -> object:
    """None where a bound could mislead: a footer may cut text short, and leaves out NaN."""
    if isinstance(value, datetime):
        # Delta allows cutting to milliseconds, but not every reader allows for it.
        digits = "microseconds" if value.microsecond % 1000 else "milliseconds"
        return value.isoformat(timespec=digits).replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else None
    return value if type(value) is int else None
