{% import "sqlserver/parts.sql" as parts %}
{# Bronze can rebuild these rows. Rejected rows and duplicates stay, with their text. #}
{% set piece = "raw_id BETWEEN %d AND %d" | format(first, last) %}
DELETE raw FROM {{ tables.raw }} AS raw
WHERE raw.batch_id = {{ batch_id }} AND raw.{{ piece }}
    AND NOT EXISTS (SELECT 1 FROM {{ tables.rejected }} AS rejected WHERE {{ parts.same_row("rejected", "raw") }})
    AND NOT EXISTS (
        SELECT 1 FROM {{ tables.clean }} AS clean WHERE {{ parts.same_row("clean", "raw") }} AND clean.is_duplicate = 1);
DELETE FROM {{ tables.clean }} WHERE batch_id = {{ batch_id }} AND {{ piece }} AND is_duplicate = 0;
