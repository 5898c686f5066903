SELECT
    {{ batch.batch_id }}::BIGINT AS batch_id, raw_id, source_line_number,
    {{ batch.month | literal }} AS source_month,
{% for name in rows.columns %}
    left({{ name | id }}, {{ width }}) AS {{ name | id }},
{% endfor %}
{% if rows.is_text_file %}
    malformed_line,
{% endif %}
FROM ({{ rows.text_query }})
{% if only_rejected %}
WHERE raw_id IN (SELECT raw_id FROM {{ trips }} WHERE rejection_reason IS NOT NULL)
{% endif %}
