{# The first of the file's `months` takes the rows that fit no other. #}
SELECT unnest("whole row"), if(month IN ({{ months | map("literal") | join(", ") }}), month, {{ months[0] | literal }}) AS _month
FROM (
    SELECT "whole row", strftime({{ pickup | id }}, '%Y-%m') AS month
    FROM ({% include "duckdb/typed_rows.sql" %})
)
