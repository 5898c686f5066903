{# One file's valid rows after the matcher has compared it with one other, and when they began. #}
SELECT count(*) AS rows, count(*) FILTER (is_shared) AS shared,
    min(pickup) AS first, max(pickup) AS last,
    quantile_disc(pickup, 0.01) AS early, quantile_disc(pickup, 0.99) AS late,
    min(pickup) FILTER (NOT is_shared) AS first_of_its_own,
    max(pickup) FILTER (NOT is_shared) AS last_of_its_own,
    quantile_disc(pickup, 0.5) FILTER (NOT is_shared) AS middle_of_its_own
FROM (
    SELECT epoch_ms({{ pickup | id }}) AS pickup,
        trip_id IN (SELECT trip_id FROM duplicates UNION ALL SELECT duplicate_of FROM duplicates) AS is_shared
    FROM {{ rows }}
)
