SELECT DISTINCT unnest(keys) AS key
FROM (SELECT DISTINCT json_keys(CASE WHEN json_valid(record) THEN record END) AS keys FROM {{ records | file }})
ORDER BY key
LIMIT {{ limit }}
