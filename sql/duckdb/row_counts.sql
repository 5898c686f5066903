SELECT strftime(day, '%Y-%m'), vendor, rejection_reason, unknown_words, sum(rows)::BIGINT, list(day(day))
FROM (
    SELECT
        CAST({{ roles.pickup | id }} AS DATE) AS day, {{ roles.vendor | id }} AS vendor,
        rejection_reason, unknown_words, count(*) AS rows
    FROM {{ trips }}
    GROUP BY ALL
)
GROUP BY ALL
