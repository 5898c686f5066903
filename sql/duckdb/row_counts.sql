SELECT strftime(make_date(month // 100, month % 100, 1), '%Y-%m'), vendor, rejection_reason, unknown_words, rows
FROM (
    SELECT
        year({{ roles.pickup | id }}) * 100 + month({{ roles.pickup | id }}) AS month,
        {{ roles.vendor | id }} AS vendor, rejection_reason, unknown_words, count(*) AS rows
    FROM {{ trips }}
    GROUP BY ALL
)
