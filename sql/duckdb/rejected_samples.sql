SELECT code, min_by(rejection, raw_id, {{ count }})
FROM (
    SELECT unnest(string_split(broken_rules, ',')) AS code, raw_id, rejection
    FROM {{ trips }}
    WHERE broken_rules IS NOT NULL
)
GROUP BY code
