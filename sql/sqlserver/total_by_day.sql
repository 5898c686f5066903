{# Makes a month's part of the daily mart again, from its batches in core. #}
DELETE FROM {{ totals }} WHERE batch_id IN (
    SELECT batch_id FROM ops.BatchControl
    WHERE fleet = {{ contract.fleet | literal }} AND source_month = {{ month | literal }});
{% for batch_id in batch_ids %}
{% set rows %}
{{ contract.tables.core }} WHERE batch_id = {{ batch_id }}{{ " AND is_reversed = 0" if contract.reversals }}
{%- endset %}
INSERT INTO {{ totals }} (batch_id, pickup_date, pickup_location_id, trips, revenue, distance, tips)
SELECT {{ batch_id }}, totals.* FROM (
    {% filter indent %}{% include "daily_totals.sql" %}{% endfilter %}

) AS totals;
{% endfor %}
