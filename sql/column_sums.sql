{# Figures that move when a value of `rows` does, in SQL that both warehouses run: two for each column. #}
SELECT
{% for name, column in columns.items() %}
{% set value = quoted(name) %}
    {{ "COUNT_BIG" if is_t_sql else "count" }}(CASE WHEN {{ value }} IS NOT NULL THEN 1 END),
    SUM(CAST(
{%- if column.kind == "time" %}
{{ "DATEDIFF_BIG(MILLISECOND, CAST('1970-01-01' AS DATETIME2(3)), %s)" | format(value) if is_t_sql else "epoch_ms(%s)" | format(value) }}
{%- elif column.kind == "text" %}
{# Only its first character, and only in ASCII: the two count and encode the others differently. #}
CASE WHEN UNICODE({{ value }}) BETWEEN 33 AND 126 THEN UNICODE({{ value }}) END
{%- else %}
{{ value }}
{%- endif %} AS DECIMAL(32, 6))){{ "," if not loop.last }}
{% endfor %}
FROM {{ rows }}
