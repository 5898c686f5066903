{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id,
    raw_id,
    CAST(rejected_text ->> 'source_line_number' AS BIGINT) AS source_line_number,
    rejected_text ->> 'malformed_line' AS malformed_line,
{% for name in contract.columns %}
    nullif(rejected_text ->> '{{ name }}', '') AS {{ name | id }},
{% endfor %}
    left(rejection_reason, 4) AS rejection_rule,
    rejection_reason,
    source_month
FROM {{ trips }} AS trips
JOIN {{ parts.batches(catalog) }} USING (batch_id)
WHERE layer <> 'landing' AND rejection_reason IS NOT NULL
