{# For each batch and flag, each vendor's number of rows and first few. `columns` begins with the vendor. #}
SELECT batch_id, "flag code", list({'vendor': vendor, 'rows': rows, 'samples': samples})
FROM (
    SELECT batch_id, "flag code", CAST({{ columns[0] | id }} AS VARCHAR) AS vendor, count(*) AS rows, min_by({
        'raw_id': source_raw_id,
    {% for name in columns %}
        '{{ name }}': CAST({{ name | id }} AS VARCHAR),
    {% endfor %}
    }, source_raw_id, {{ count }}) AS samples
    FROM (SELECT unnest(string_split(quality_flags, ',')) AS "flag code", * FROM {{ rows }} WHERE quality_flags IS NOT NULL)
    GROUP BY 1, 2, 3
)
GROUP BY 1, 2
ORDER BY list_position({{ codes }}, "flag code")
