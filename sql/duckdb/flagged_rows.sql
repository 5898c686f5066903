{# For each flag and vendor, the number of rows and the first few. `columns` begins with the vendor. #}
SELECT "flag code", CAST({{ columns[0] | id }} AS VARCHAR), count(*), min_by({
    'raw_id': source_raw_id,
{% for name in columns %}
    '{{ name }}': CAST({{ name | id }} AS VARCHAR),
{% endfor %}
}, source_raw_id, {{ count }})
FROM (SELECT unnest(string_split(quality_flags, ',')) AS "flag code", * FROM {{ rows }} WHERE quality_flags IS NOT NULL)
GROUP BY 1, 2
