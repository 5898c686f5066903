{# The first batch with rows that the ledger does not know. Such a batch lies in a gap between the
   ledger's ids or after the last, so each table is only sought once for each gap. #}
SELECT MIN(found.batch_id)
FROM (
    SELECT 0 AS start
    UNION ALL
    SELECT batch_id FROM ops.BatchControl AS known
    WHERE NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = known.batch_id + 1)
) AS gap
CROSS APPLY (
{% for table in tables %}
    {{ "UNION ALL " if not loop.first }}SELECT MIN(batch_id) AS batch_id FROM {{ table }} WHERE batch_id > gap.start
{% endfor %}
) AS found
WHERE NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = found.batch_id);
