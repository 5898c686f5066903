{# Rows in contested minutes that are not duplicates so far, each with its side and its rank. #}
SELECT *, rejection_reason IS NOT NULL AS is_rejected, {{ is_negative }} AS is_negative
FROM (
{% for scan, first, after in stretches %}
    {{ "UNION ALL" if not loop.first }}
    FROM {{ scan }} WHERE {{ pickup }} >= TIMESTAMP '{{ first }}' AND {{ pickup }} < TIMESTAMP '{{ after }}'
        AND {{ where }}
{% endfor %}
)
SEMI JOIN contested ON minute = {{ minute }}
JOIN (VALUES {{ places | join(", ") }}) AS places (batch, month_start, next_month, is_stray, side, rank)
    ON batch = batch_id
    AND is_stray = ({{ pickup }} < month_start::TIMESTAMP OR {{ pickup }} >= next_month::TIMESTAMP)
{# With an anti join, DuckDB would hold all of these rows in memory instead of the ids. #}
WHERE trip_id NOT IN (SELECT trip_id FROM duplicates)
