{# The fresh rows that lack a value in one of `columns`, each with the last one that its key had. #}
{% set lacks %}{% for name in columns %}{{ name | id }} = {{ placeholder | literal }}{{ " OR " if not loop.last }}{% endfor %}{% endset %}
CREATE OR REPLACE TEMP TABLE filled AS
SELECT _taxi_number, {{ added.PARTITION }} || ':' || {{ added.OFFSET }} AS _taxi_place_in_topic,
{% for name in columns %}
    {# In a list, so that a NULL counts as a value. #}
    coalesce(
        last_value(if({{ name | id }} = {{ placeholder | literal }}, NULL, [{{ name | id }}]) IGNORE NULLS) OVER its_key,
        [{{ name | id }}]
    )[1] AS {{ name | id }},
{% endfor %}
FROM (
    SELECT *, {{ key }} AS _taxi_row, coalesce({{ lacks }}, false) AS _taxi_lacks,
        min(_taxi_place) OVER (PARTITION BY {{ key }}, {{ added.PARTITION }}) AS _taxi_partitions_turn
    FROM {{ everything }}
    WHERE {{ key }} IN (SELECT {{ key }} FROM {{ fresh }} WHERE {{ lacks }})
        AND {{ added.IS_DELETION }} IS NULL AND {{ added.MALFORMED }} IS NULL
)
WINDOW its_key AS (PARTITION BY _taxi_row ORDER BY _taxi_partitions_turn, {{ added.OFFSET }}, _taxi_place)
QUALIFY _taxi_lacks AND _taxi_number IS NOT NULL
