{% import "duckdb/views/parts.sql" as parts %}
WITH {{ parts.batches(catalog) }}
SELECT
    batch_id,
    raw_id,
    CAST(rejection ->> 'source_line_number' AS BIGINT) AS source_line_number,
    rejection ->> 'malformed_line' AS malformed_line,
{% for name in contract.columns %}
    rejection ->> '{{ name }}' AS {{ name | id }},
{% endfor %}
    left(broken_rules, 4) AS rejection_rule,
    rejection ->> 'rejection_reason' AS rejection_reason,
    source_month
FROM {{ trips }}
JOIN batches USING (batch_id)
WHERE layer <> 'landing' AND broken_rules IS NOT NULL
