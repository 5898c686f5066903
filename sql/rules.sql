{# Each fleet's rules and flags, in SQL that both warehouses run. #}
{% macro text(value) %}
{{ "NULL" if value is none else ("N" if is_t_sql else "") ~ (value | literal) }}
{%- endmacro %}
SELECT fleet, rule_code, rule_name, kind, {{ quoted("condition") }}, reason, CAST(tolerance AS DECIMAL(9, 8)) AS tolerance
FROM (VALUES
{% for row in rows %}
    ({% for value in row %}{{ text(value) }}{{ ", " if not loop.last }}{% endfor %}){{ "," if not loop.last }}
{% endfor %}
) AS rules (fleet, rule_code, rule_name, kind, {{ quoted("condition") }}, reason, tolerance)
{% if rows[0][0] is none %}
WHERE 1 = 0
{% endif %}
