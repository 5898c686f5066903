SELECT code, min_by([rejection_reason, rejected_text], raw_id, {{ count }})
FROM (
    SELECT raw_id, rejection_reason, rejected_text,
        unnest(list_distinct([left(part, 4) FOR part IN string_split(rejection_reason, '; ')])) AS code
    FROM {{ trips }}
    WHERE rejection_reason IS NOT NULL
)
GROUP BY code
