{# Every row that could be typed, valid or not: the server applies the rules itself. #}
SELECT
    batch_id, source_raw_id AS raw_id, source_month, false AS is_duplicate,
{% if contract.reversals %}
    false AS is_reversed,
{% endif %}
{% for name in rows.columns %}
    {{ name | id }}{{ "::TIMESTAMP_MS" if contract.columns[name].kind == "time" }} AS {{ name | id }},
{% endfor %}
FROM {{ trips }}
WHERE rejection_reason IS NULL OR NOT starts_with(rejection_reason, 'T')
ORDER BY raw_id
