SELECT
    batch_id,
    source_raw_id AS raw_id,
    CAST(rejected_text ->> 'source_line_number' AS BIGINT) AS source_line_number,
    rejected_text ->> 'malformed_line' AS malformed_line,
{% for name in contract.columns %}
    nullif(rejected_text ->> '{{ name }}', '') AS {{ name | id }},
{% endfor %}
    left(rejection_reason, 4) AS rejection_rule,
    rejection_reason,
    source_month
FROM {{ views.staged("rejected") }}
