{# Trips are grouped by their `identity`: who drove, when and where. A group whose contents cancel out
   is unchanged. One trip of each version is a changed trip. Any other group is left `unpaired`. #}
{% set identity_hash = "hash(source_month, %s)" | format(identity | map("id") | join(", ")) %}
{% set content = "(hash(%s) >> 1)::BIGINT" | format(columns | map("id") | join(", ")) %}
CREATE OR REPLACE TEMP TABLE differing AS
SELECT identity, -min(id) AS old_id, max(id) AS new_id, count(*) = 2 AND old_id > 0 AND new_id > 0 AS is_a_pair
FROM (
    SELECT {{ identity_hash }} AS identity, -trip_id AS id, -{{ content }} AS content FROM old_trips
    UNION ALL
    SELECT {{ identity_hash }}, trip_id, {{ content }} FROM new_trips
)
GROUP BY identity
HAVING sum(content) <> 0;

CREATE OR REPLACE TEMP TABLE unpaired AS
{% for side in ("old", "new") %}
SELECT {{ side == "new" }} AS is_new, trip_id, source_month, "counted revenue", {{ content }} AS "its content",
    {{ paired_by | map("id") | join(", ") }}
FROM {{ side }}_trips
WHERE {{ identity_hash }} IN (SELECT identity FROM differing WHERE NOT is_a_pair)
{{ "UNION ALL" if not loop.last }}
{% endfor %}
