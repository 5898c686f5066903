{# Pairs a batch's negative rows with the trips of it that they cancel, one for one. #}
{% macro numbered(rows, sign) %}
SELECT trip_id, {{ minute }} AS minute, hash({{ same | join(", ") }}
    {%- for name in opposite %}, {{ sign }}{{ name | id }}{% endfor %}) AS likeness
FROM ({{ rows }})
{%- endmacro %}
{% set place = "row_number() OVER (PARTITION BY minute, likeness ORDER BY trip_id) AS place" %}
WITH negatives AS (
    SELECT *, {{ place }} FROM ({{ numbered(negatives, "-") }})
), twins AS (
    SELECT *, {{ place }} FROM ({{ numbered(trips, "") }}) SEMI JOIN negatives USING (minute, likeness)
)
SELECT twins.trip_id FROM twins JOIN negatives USING (minute, likeness, place)
