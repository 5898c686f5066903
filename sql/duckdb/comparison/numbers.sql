{# One version's rows that have no partner yet, as the numbers that pairing.py takes. #}
SELECT trip_id, "its content", epoch_us(coalesce({{ pickup | id }}, 'epoch')) AS {{ pickup | id }},
{% for name in others %}
    CASE WHEN {{ name | id }} IS NULL THEN ({{ empty }})::BIGINT
    {% if name in times %}
    ELSE epoch_us({{ name | id }})
    {% elif name in coordinates %}
    ELSE round({{ name | id }}::DOUBLE * 1e6)::BIGINT
    {% else %}
    ELSE (hash({{ name | id }}) >> 1)::BIGINT
    {% endif %}
    END AS {{ name | id }},
{% endfor %}
FROM unpaired ANTI JOIN pairs ON trip_id = {{ side }}_id
WHERE is_new = {{ side == "new" }}
    AND epoch_us(coalesce(unpaired.{{ pickup | id }}, 'epoch')) BETWEEN {{ first }} AND {{ last }}
ORDER BY trip_id
