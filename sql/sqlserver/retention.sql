{# Bronze can rebuild these rows. Rejected rows and duplicates stay, with their text. #}
DELETE raw FROM {{ tables.raw }} AS raw
WHERE raw.batch_id = {{ batch_id }}
    AND 0 = (
        SELECT COUNT(*) FROM {{ tables.rejected }} AS rejected
        WHERE rejected.batch_id = {{ batch_id }} AND rejected.raw_id = raw.raw_id)
    AND 0 = (
        SELECT COUNT(*) FROM {{ tables.clean }} AS clean
        WHERE clean.batch_id = {{ batch_id }} AND clean.raw_id = raw.raw_id AND clean.is_duplicate = 1);
DELETE FROM {{ tables.clean }} WHERE batch_id = {{ batch_id }} AND is_duplicate = 0;
