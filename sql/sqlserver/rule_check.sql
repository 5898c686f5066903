{# A row for each rule, with the trips of core that break it. `conditions` has each rule's T-SQL, or None. #}
SELECT
    rules.rule_code, rules.rule_name,
    CASE WHEN rules.trips IS NULL THEN 'not checked' WHEN rules.trips > 0 THEN 'broken' ELSE 'passed' END AS outcome,
    rules.trips AS trips_breaking, rules.first_trip_id
FROM (
    SELECT
{% for code, condition in conditions.items() if condition %}
        COUNT_BIG(CASE WHEN {{ condition }} THEN 1 END) AS {{ code }}_trips,
        MIN(CASE WHEN {{ condition }} THEN trip_id END) AS {{ code }}_first,
{% endfor %}
        COUNT_BIG(*) AS trips
    FROM {{ contract.tables.core }}
    WHERE {{ where }}
) AS found
CROSS APPLY (
{% for code, condition in conditions.items() %}
    {{ "UNION ALL " if not loop.first }}SELECT '{{ code }}', '{{ contract.rules[code].name }}', {{ "found.%s_trips, found.%s_first" | format(code, code) if condition else "CAST(NULL AS BIGINT), CAST(NULL AS BIGINT)" }}
{% else %}
    SELECT '', '', 0, 0 WHERE 1 = 0
{% endfor %}
) AS rules (rule_code, rule_name, trips, first_trip_id)
ORDER BY rules.rule_code
