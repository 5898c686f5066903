{# Each negative row takes the first twin that no earlier negative row has taken. #}
{% set reversals = contract.reversals %}
{% if not reversals %}
SELECT NULL::BIGINT AS batch_id, NULL::BIGINT AS raw_id WHERE false
{% else %}
{% set same = reversals.same | map("id") | list %}
{% set opposite = reversals.opposite | map("id") | list %}
WITH cancelled AS (
    SELECT {{ same | join(", ") }}, {% for name in opposite %}-{{ name }} AS {{ name }}, {% endfor %}count(*) AS times
    FROM {{ trips }}
    WHERE rejection_reason IS NOT NULL AND least({{ opposite | join(", ") }}) < 0
        AND greatest({{ opposite | join(", ") }}) <= 0
    GROUP BY ALL
), twins AS (
    SELECT trip.batch_id, trip.raw_id, cancelled.*
    FROM {{ trips }} AS trip
    JOIN cancelled ON trip.rejection_reason IS NULL
    {% for name in same %}
        AND trip.{{ name }} {{ "=" if name == contract.roles.pickup | id else "IS NOT DISTINCT FROM" }} cancelled.{{ name }}
    {% endfor %}
    {% for name in opposite %}
        AND trip.{{ name }} = cancelled.{{ name }}
    {% endfor %}
)
SELECT batch_id, raw_id
FROM twins ANTI JOIN {{ repeats }} USING (raw_id)
QUALIFY row_number() OVER (PARTITION BY {{ (same + opposite) | join(", ") }} ORDER BY raw_id) <= times
{% endif %}
