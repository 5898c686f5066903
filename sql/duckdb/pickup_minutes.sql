{# For each batch and day, the minutes that have a pickup. `sources` has relations by their batch. #}
SELECT batch, minute::DATE AS day, list(DISTINCT 60 * hour(minute) + minute(minute))
FROM (
{% for batch, rows in sources.items() %}
    {{ "UNION ALL" if not loop.first }}
    SELECT {{ batch }}::BIGINT AS batch, date_trunc('minute', {{ pickup | id }}) AS minute FROM {{ rows }} GROUP BY ALL
{% endfor %}
)
WHERE minute IS NOT NULL
GROUP BY ALL
ORDER BY day
