{# For each row, the one of the file's `months` that takes it. The first takes what fits no other. #}
SELECT raw_id, if(month IN ({{ months | map("literal") | join(", ") }}), month, {{ months[0] | literal }}) AS "part"
FROM (SELECT raw_id, strftime({{ pickup | id }}, '%Y-%m') AS month FROM ({{ pickups }}))
