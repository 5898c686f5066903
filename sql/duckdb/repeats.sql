{# Among rows whose hashes agree, those whose key an earlier line already has. #}
SELECT raw_id
FROM candidates
ANTI JOIN (
    SELECT min(raw_id) AS raw_id
    FROM {{ trips }} SEMI JOIN candidates USING (raw_id)
    GROUP BY {{ key | map("id") | join(", ") }}
) AS firsts USING (raw_id)
