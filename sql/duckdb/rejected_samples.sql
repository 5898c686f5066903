{# Each batch's first rows that break each rule. Their text is read only once their ids are known. #}
WITH firsts AS (
    SELECT batch_id, rejection_reason, min(trip_id, {{ count }}) AS ids
    FROM {{ trips }}
    WHERE rejection_reason IS NOT NULL
    GROUP BY ALL
), wanted AS (
    SELECT code, trip_id
    FROM firsts, unnest(ids) AS ids(trip_id),
        unnest(list_distinct([left(part, 4) FOR part IN string_split(rejection_reason, '; ')])) AS codes(code)
    QUALIFY row_number() OVER (PARTITION BY batch_id, code ORDER BY trip_id) <= {{ count }}
)
SELECT batch_id, code, list([rejection_reason, rejected_text] ORDER BY trip_id)
FROM {{ trips }} JOIN wanted USING (trip_id)
GROUP BY ALL
