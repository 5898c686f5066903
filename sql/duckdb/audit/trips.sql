{# The values that the audit looks at, of the trips that the matcher has left unpaired. #}
CREATE OR REPLACE TEMP TABLE audited AS
SELECT trip_id, file, day, {% for name, value in values.items() %}{{ value }} AS {{ name | id }}, {% endfor %}

FROM (
{% for first, after in stretches %}
    {{ "UNION ALL" if not loop.first }}
    FROM {{ rows }}
    WHERE {{ pickup }} >= DATE '1970-01-01' + {{ first }} AND {{ pickup }} < DATE '1970-01-01' + {{ after }}
{% endfor %}
)
JOIN unpaired USING (trip_id)
