{# A batch's clean rows without its duplicates, and with core's reversal marks. #}
SELECT
    trip_id, batch_id, source_raw_id, source_month, loaded_at,
{% for name in contract.columns | list + contract.zone_sources | list + ["quality_flags"] %}
    {{ name | id }},
{% endfor %}
{% if contract.reversals %}
    coalesce(changed.is_reversed, clean.is_reversed) AS is_reversed
{% endif %}
FROM {{ clean }} AS clean
ANTI JOIN (FROM {{ marks }} WHERE is_duplicate) USING (trip_id)
LEFT JOIN (FROM {{ marks }} WHERE NOT is_duplicate) AS changed USING (trip_id)
