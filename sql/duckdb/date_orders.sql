{# Each date that needs an order: its rows, its reading in each order, and the orders in which it
   lies within a day of `partner`. #}
WITH starts AS (
    SELECT left({{ column }}, 11) AS start, left({{ partner }}::VARCHAR, 11) AS partner, count(*) AS rows
    FROM {{ relation }}
    WHERE NOT (starts_with({{ column }}, '20') AND strpos({{ column }}, '-') = 5)
    GROUP BY ALL
), days AS (
    SELECT
        {# Not a WHERE, which DuckDB would apply to every row before it groups them. #}
        unordered_day(start) AS day,
        if(day = '', NULL, unordered_day(partner)) AS partner_day,
        if(day = '', NULL, try_cast(left(partner, 10) AS DATE)) AS plain_partner,
        sum(rows) AS rows
    FROM starts
    GROUP BY ALL
)
SELECT
    day,
    rows,
    [{% for order in orders %}{{ order }}(day)::DATE, {% endfor %}],
    [
    {% for order in orders %}
        if(abs({{ order }}(day)::DATE - coalesce({{ order }}(partner_day)::DATE, plain_partner)) <= 1, '{{ order }}', NULL),
    {% endfor %}
    ]
FROM days
ORDER BY day
