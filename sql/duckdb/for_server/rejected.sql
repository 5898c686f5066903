SELECT
    batch_id, source_raw_id AS raw_id, source_month,
    CAST(rejected_text ->> 'source_line_number' AS BIGINT) AS source_line_number,
    left(rejection_reason, 4) AS rejection_rule,
    left(rejection_reason, 2000) AS rejection_reason,
{% for name in rows.columns %}
    left(nullif(rejected_text ->> '{{ name }}', ''), {{ width }}) AS {{ name | id }},
{% endfor %}
    rejected_text ->> 'malformed_line' AS malformed_line
FROM {{ trips }} AS trips
WHERE starts_with(trips.rejection_reason, 'T')
