{# The rows of a portion's minutes that are not outdated, with every value as an integer. #}
SELECT trip_id, rejection_reason IS NOT NULL AS is_rejected, {{ is_negative }} AS is_negative,
{% for name, number in columns.items() %}
    coalesce({{ number }}, ({{ empty }})::BIGINT) AS {{ name | id }},
{% endfor %}
FROM (
{% for scan, first, after in stretches %}
    {{ "UNION ALL" if not loop.first }}
    FROM {{ scan }} WHERE {{ pickup }} >= {{ first }} AND {{ pickup }} < {{ after }}
{% endfor %}
)
{# With a join, DuckDB might hold all of these rows in memory instead of the minutes and ids. #}
WHERE {{ minute }} IN (FROM portion) AND trip_id NOT IN (SELECT trip_id FROM left_out)
    {# The values of an unreadable row cannot be trusted to say which trip it is. #}
    AND (rejection_reason IS NULL OR left(rejection_reason, 4) NOT IN {{ unreadable }} OR {{ is_negative }})
