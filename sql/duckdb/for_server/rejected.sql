{# Why each row is rejected. The server has the rows' text in landing already. #}
SELECT
    batch_id, source_raw_id AS raw_id, source_month,
    left(trips.rejection_reason, 4) AS rejection_rule,
    left(trips.rejection_reason, 2000) AS rejection_reason
FROM {{ trips }} AS trips
ORDER BY raw_id
