{# The rows of a portion's minutes. The values of an unreadable one cannot say which trip it is. #}
SELECT trip_id, rejection_reason IS NOT NULL AS is_rejected, {{ is_negative }} AS is_negative,
    coalesce(left(rejection_reason, 4) IN {{ unreadable }}, false) AS is_unreadable,
{% for name, column in columns.items() %}
    {% if column.kind == "text" %}
    if({{ name | id }} IS NULL, NULL, (hash({{ name | id }}) >> 1)::BIGINT) AS {{ name | id }},
    {% elif name in coordinates %}
    {{ name | id }}::DECIMAL(18, 6) AS {{ name | id }},
    {% else %}
    {{ name | id }},
    {% endif %}
{% endfor %}
FROM (
{% for scan, first, after in stretches %}
    {{ "UNION ALL" if not loop.first }}
    FROM {{ scan }} WHERE {{ pickup }} >= make_timestamp({{ first }}) AND {{ pickup }} < make_timestamp({{ after }})
{% endfor %}
)
{% if has_gaps %}
WHERE {{ minute }} IN (FROM portion)
{% endif %}
