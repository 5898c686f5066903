SELECT
    {{ batch.batch_id }}::BIGINT AS batch_id, raw_id, source_line_number,
    {{ batch.month | literal }} AS source_month,
{% for name in rows.columns %}
    left({{ name | id }}, {{ width }}) AS {{ name | id }},
{% endfor %}
{% if rows.is_rewritten %}
    malformed_line,
{% endif %}
FROM ({{ rows.text_query }})
{% if only %}
WHERE raw_id IN (SELECT source_raw_id FROM {{ only }})
{% endif %}
