{# A batch in its order. The rows that `patch` numbers take its values, or NULL in `emptied`. #}
COPY (
    SELECT
{% for name in columns %}
{% set new = "patch." ~ (name | id) if name in patched else "NULL" if name in emptied else none %}
        {{ "if(_taxi_number IS NULL, fresh.%s, %s)" | format(name | id, new) if new else "fresh." ~ (name | id) }} AS {{ name | id }},
{% endfor %}
    FROM (SELECT *, file_row_number + 1 AS _taxi_place FROM {{ fresh }}) AS fresh
    LEFT JOIN ({{ patch }}) AS patch ON _taxi_number = _taxi_place
    ORDER BY _taxi_place
) TO {{ target | literal }} (FORMAT parquet)
