{# Totals of `rows` by day and pickup zone, in SQL that both warehouses run. #}
{% macro total(names, scale) %}
CAST({% if names %}SUM({% for name in names %}{{ " + " if not loop.first }}{{ ("COALESCE(%s, 0)" if names | length > 1 else "%s") | format(quoted(name)) }}{% endfor %}){% else %}NULL{% endif %} AS DECIMAL(18, {{ scale }}))
{%- endmacro %}
SELECT
    CAST({{ quoted(roles.pickup) }} AS DATE) AS pickup_date,
    CAST({{ quoted(roles.pickup_zone) if roles.pickup_zone else "NULL" }} AS INT) AS pickup_location_id,
    COUNT(*) AS trips,
    {{ total(roles.revenue, 2) }} AS revenue,
    {{ total([roles.distance] | select | list, 3) }} AS distance,
    {{ total([roles.tips] | select | list, 2) }} AS tips
FROM {{ rows }}
GROUP BY CAST({{ quoted(roles.pickup) }} AS DATE){{ ", " ~ quoted(roles.pickup_zone) if roles.pickup_zone }}
