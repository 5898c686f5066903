{# For each day since 1970: the minutes that have a pickup, and the precision of its times in ms. #}
SELECT CAST(floor(minute / 1440) AS INT), list(minute), min(precision)
FROM (
    SELECT {{ minute }} AS minute, min(CASE
        {% for step, precision in ((1000, 1), (60000, 1000)) %}
        WHEN {% for time in times %}{{ " OR " if not loop.first }}epoch_ms({{ time }}) % {{ step }} <> 0{% endfor %} THEN {{ precision }}
        {% endfor %}
        ELSE 60000 END) AS precision
    FROM {{ rows }}
    WHERE {{ times[0] }} IS NOT NULL
    GROUP BY ALL
)
GROUP BY ALL
