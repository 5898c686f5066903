{# Every added, removed and changed trip, with each column's value before and after. #}
SELECT
    CASE WHEN old_id IS NULL THEN 'added' WHEN new_id IS NULL THEN 'removed' ELSE 'changed' END AS change,
    CASE WHEN old_id IS NOT NULL AND new_id IS NOT NULL THEN concat_ws(','
{% for name in columns %}
        , if(old.{{ name | id }} IS DISTINCT FROM new.{{ name | id }}, {{ name | literal }}, NULL)
{% endfor %}
    ) END AS changed_columns,
{% for name in ["trip_id"] + columns %}
    old.{{ name | id }} AS {{ (name ~ "_before") | id }}, new.{{ name | id }} AS {{ (name ~ "_after") | id }},
{% endfor %}
FROM (
    FROM changed
    UNION ALL SELECT if(is_new, NULL, trip_id), if(is_new, trip_id, NULL) FROM one_sided
) AS listed
LEFT JOIN old_trips AS old ON old.trip_id = listed.old_id
LEFT JOIN new_trips AS new ON new.trip_id = listed.new_id
