{# Among rows whose hashes agree, those whose key an earlier line already has. #}
SELECT raw_id
FROM {{ trips }} SEMI JOIN candidates USING (raw_id)
QUALIFY row_number() OVER (PARTITION BY {{ key | map("id") | join(", ") }} ORDER BY raw_id) > 1
