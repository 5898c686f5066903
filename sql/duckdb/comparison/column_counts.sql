{# For each earlier batch, its changed trips and, by column, how many differ and the first that does. #}
SELECT old_id // {{ TRIP_ID_STRIDE }} AS batch_id, count(*),
{% for name in columns %}
    {% set differs = "old.%s IS DISTINCT FROM new.%s" | format(name | id, name | id) %}
    count_if({{ differs }}), min(CASE WHEN {{ differs }} THEN old_id END),
{% endfor %}
FROM (SELECT old_id, new_id, {{ columns | map("id") | join(", ") }} FROM old_trips JOIN changed ON trip_id = old_id) AS old
JOIN new_trips AS new ON new.trip_id = old.new_id
GROUP BY 1
