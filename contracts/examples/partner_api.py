"""The function of the example source partner_api.yaml."""

from dlt.sources.rest_api import rest_api_source


def rides(cursor, base_url, token):
    """The rides that changed since the last call. The key keeps the boundary's from doubling."""
    since = cursor.get("updated_at", "")
    source = rest_api_source(
        {
            "client": {
                "base_url": base_url,
                "auth": {"type": "bearer", "token": token},
                "paginator": {"type": "json_link", "next_url_path": "next"},
            },
            "resources": [
                {"name": "rides", "endpoint": {"params": {"since": since}, "data_selector": "data"}}
            ],
        }
    )
    for ride in source:
        cursor["updated_at"] = max(cursor.get("updated_at", ""), ride.pop("updated_at"))
        yield ride
