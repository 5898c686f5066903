{# One file's valid rows after the matcher has compared it with one other, and when they began.
   A pickup that is over a day outside its batch's month is misdated, and marks no end of the file. #}
SELECT count(*) AS rows, count(*) FILTER (is_shared) AS shared,
    min(pickup) AS first, max(pickup) AS last,
    quantile_disc(pickup, 0.01) AS early, quantile_disc(pickup, 0.99) AS late,
    min(pickup) FILTER (NOT is_shared) AS first_of_its_own,
    max(pickup) FILTER (NOT is_shared) AS last_of_its_own,
    quantile_disc(pickup, 0.5) FILTER (NOT is_shared) AS middle_of_its_own
FROM (
    SELECT (source_month || '-01')::DATE AS month,
        if({{ pickup | id }}::DATE BETWEEN month - 1 AND last_day(month) + 1, epoch_ms({{ pickup | id }}), NULL) AS pickup,
        trip_id IN (SELECT trip_id FROM duplicates UNION ALL SELECT duplicate_of FROM duplicates) AS is_shared
    FROM {{ rows }}
)
