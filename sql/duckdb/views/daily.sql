{% import "duckdb/views/parts.sql" as parts %}
{% set rows %}
{{ daily }} JOIN {{ parts.batches(catalog) }} USING (batch_id, revision) WHERE layer = 'core'
{% endset %}
{% include "daily_zone.sql" %}
