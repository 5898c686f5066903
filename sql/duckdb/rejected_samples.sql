{# The first rows that break each rule. Their text is read only once their ids are known. #}
WITH firsts AS (
    SELECT rejection_reason, min(source_raw_id, {{ count }}) AS ids
    FROM {{ trips }}
    WHERE rejection_reason IS NOT NULL
    GROUP BY rejection_reason
), wanted AS (
    SELECT code, source_raw_id
    FROM firsts, unnest(ids) AS ids(source_raw_id),
        unnest(list_distinct([left(part, 4) FOR part IN string_split(rejection_reason, '; ')])) AS codes(code)
    QUALIFY row_number() OVER (PARTITION BY code ORDER BY source_raw_id) <= {{ count }}
)
SELECT code, list([rejection_reason, rejected_text] ORDER BY source_raw_id)
FROM {{ trips }} JOIN wanted USING (source_raw_id)
GROUP BY code
