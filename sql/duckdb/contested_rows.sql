{# Rows in contested minutes that are not duplicates so far, each with its side and its rank. #}
SELECT *, rejection_reason IS NOT NULL AS is_rejected, {{ is_negative }} AS is_negative
FROM (
{% for scan, first, after in stretches %}
    {{ "UNION ALL" if not loop.first }}
    FROM {{ scan }} WHERE {{ pickup }} >= TIMESTAMP '{{ first }}' AND {{ pickup }} < TIMESTAMP '{{ after }}'
{% endfor %}
)
SEMI JOIN contested ON minute = {{ minute }}
JOIN (VALUES {{ places | join(", ") }}) AS places (part, side, rank)
    ON part = batch_id * 2 + (strftime({{ pickup }}, '%Y-%m') <> source_month)::INT
ANTI JOIN duplicates USING (trip_id)
