{# The first fresh event without a key that has the same values as another in the key's columns. #}
{% set key = key_columns | map("id") | join(", ") %}
SELECT {{ added.PARTITION }}, {{ added.OFFSET }}
FROM {{ fresh }}
SEMI JOIN (
    SELECT {{ key }}
    FROM {{ everything }}
    GROUP BY ALL
    HAVING min(({{ added.PARTITION }}, {{ added.OFFSET }})) <> max(({{ added.PARTITION }}, {{ added.OFFSET }}))
) USING ({{ key }})
WHERE {{ added.KEY }} IS NULL
ORDER BY ALL
LIMIT 1
