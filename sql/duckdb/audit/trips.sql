{# The trips that core would have on the audited days, but for those that every file has. #}
CREATE OR REPLACE TEMP TABLE audited AS
SELECT trip_id, file, {% for name, value in values.items() %}{{ value }} AS {{ name | id }}, {% endfor %}

FROM {{ rows }} AS trips
JOIN batch_days ON batch_days.batch_id = trips.batch_id AND batch_days.day = {{ values.day }}
WHERE {{ pickup }} >= make_timestamp({{ days[0] * 86400000000 }})
    AND {{ pickup }} < make_timestamp({{ (days[-1] + 1) * 86400000000 }})
    AND trip_id NOT IN (
        SELECT trip_id FROM duplicates
        UNION ALL
        SELECT duplicate_of FROM duplicates ANTI JOIN left_out USING (trip_id)
        WHERE duplicate_of IS NOT NULL
        {% if files > 2 %}
        GROUP BY ALL HAVING count(*) >= {{ files - 1 }}
        {% endif %}
    )
