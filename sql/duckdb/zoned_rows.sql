{# Adds the zone columns to `rows`. Each of `ends` is a column, the file's own zone, and its point. #}
{% set points = ends | map(attribute=2) | list %}
SELECT
    *{{ " EXCLUDE (found_zones)" if function }},
{% for name, zone, point in ends if zone or point %}
    coalesce(
        {{ zone | id if zone else "NULL" }},
        {{ "nullif((found_zones >> %d) & %d, 0)" | format(points.index(point) * bits, 2 ** bits - 1) if point else "NULL" }}
    )::INT AS {{ name }},
{% endfor %}
FROM (
    SELECT *
{% if function %}
    , {{ function }}(
    {% for point in (points + [none])[:2] %}
        {% for name in point or (none, none) %}coalesce({{ name | id if name else "NULL" }}::DOUBLE, 0){{ ", " if loop.first }}{% endfor %}{{ "," if loop.first }}
    {% endfor %}
    ) AS found_zones
{% endif %}
    FROM ({{ rows }})
)
