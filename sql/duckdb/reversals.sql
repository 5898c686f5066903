{# Pairs negative rows with the trips that they cancel, one for one, in the order of `rank`. #}
{% macro numbered(rows, sign) %}
SELECT trip_id, rank, {{ minute }} AS minute, hash({{ same | join(", ") }}
    {%- for name in opposite %}, {{ sign }}{{ name | id }}{% endfor %}) AS likeness
FROM ({{ rows }})
{%- endmacro %}
{% set place = "row_number() OVER (PARTITION BY minute, likeness ORDER BY rank, trip_id) AS place" %}
WITH negatives AS (
    SELECT *, {{ place }} FROM ({{ numbered(negatives, "-") }})
), twins AS (
    SELECT *, {{ place }} FROM ({{ numbered(trips, "") }}) SEMI JOIN negatives USING (minute, likeness)
)
SELECT twins.trip_id, negatives.trip_id AS negative_id
FROM twins JOIN negatives USING (minute, likeness, place)
