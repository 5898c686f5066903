{# `changed` has the pairs that differ. `one_sided` has the trips that a month gains or loses; one whose
   partner is in another month is only moved. #}
CREATE OR REPLACE TEMP TABLE paired AS
SELECT old_id, new_id, old.source_month <> new.source_month AS is_moved,
    old."its content" <> new."its content" AS differs
FROM pairs
JOIN (FROM unpaired WHERE NOT is_new) AS old ON old.trip_id = old_id
JOIN (FROM unpaired WHERE is_new) AS new ON new.trip_id = new_id;

CREATE OR REPLACE TEMP VIEW changed AS
SELECT old_id, new_id FROM differing WHERE is_a_pair
UNION ALL SELECT old_id, new_id FROM paired WHERE differs AND NOT is_moved;

CREATE OR REPLACE TEMP TABLE one_sided AS
{% for side in ("old", "new") %}
SELECT is_new, trip_id, source_month, "counted revenue", is_moved IS TRUE AS is_moved
FROM unpaired LEFT JOIN paired ON trip_id = {{ side }}_id
WHERE is_new = {{ side == "new" }} AND is_moved IS NOT false
{{ "UNION ALL" if not loop.last }}
{% endfor %}
