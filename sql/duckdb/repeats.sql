{# The valid rows whose key an earlier line already has, each with the first such line. #}
SELECT trip_id, duplicate_of
FROM (
    SELECT trip_id, min(trip_id) OVER (PARTITION BY {{ key | map("id") | join(", ") }}) AS duplicate_of
    FROM {{ rows }}
    WHERE rejection_reason IS NULL
)
WHERE trip_id > duplicate_of
