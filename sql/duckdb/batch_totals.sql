{% import "measures.sql" as measures %}
{# Each batch's rows in groups, with their sums. `content` names the columns that tell trips apart. #}
{% macro sums() %}
    count(*) AS rows,
    count(quality_flags) AS flagged,
    count_if({{ measures.is_spoiled(contract, "date") }}) AS undated,
{% for measure in ("revenue", "distance") %}
    sum({{ measures.sound(contract, measure, quoted) }}) AS {{ measure }},
    sum({{ measures.amount(contract, measure, quoted) }}) AS {{ measure }}_with_spoiled,
{% endfor %}
{% endmacro %}
{% set license = quoted(contract.roles.license) if contract.roles.license else measures.company_by_base(contract, bases, quoted) %}
SELECT
    batch_id,
    {{ "if(is_reversed IS TRUE, 'reversed', 'trip')" if contract.reversals else "'trip'" }} AS kind,
    ({{ license or "NULL" }})::VARCHAR AS license,
    {{ sums() }}
    sum(hash({{ content | map("id") | join(", ") }}{{ ", is_reversed" if contract.reversals }})) AS content
FROM {{ trips }}
GROUP BY batch_id{{ ", is_reversed IS TRUE" if contract.reversals }}{{ ", 3" if license }}
{% if duplicates %}
UNION ALL
SELECT batch_id, if({{ is_outdated }}, 'outdated', 'duplicate'), NULL, {{ sums() }} 0 FROM {{ duplicates }} GROUP BY 1, 2
{% endif %}
{% if rejected %}
UNION ALL
SELECT
    batch_id,
    {# A real ride is one for every rule that it breaks. #}
    CASE WHEN {{ is_outdated }} THEN 'outdated' WHEN list_has_all([NULL::VARCHAR
{% for code, rule in contract.rules.items() if rule.real_ride_when %}
        , if({{ rule.real_ride_when }}, '{{ code }}', NULL)
{% endfor %}
    ], list_transform(string_split(rejection_reason, '; '), lambda reason: left(reason, 4)))
    THEN 'real_ride' ELSE 'rejected' END,
    NULL,
    {{ sums() }}
    0
FROM (SELECT *, {% include "duckdb/condition_columns.sql" %} FROM {{ rejected }})
GROUP BY 1, 2
{% endif %}
