{# The fresh rows that have an effect, in order, each with the place of its key's version before.
   Their own places are negative, to tell them from those in Bronze. #}
CREATE OR REPLACE TEMP TABLE incoming AS
WITH fresh AS (
    SELECT {{ key }} AS key, file_row_number + 1 AS number,
        coalesce(lower({{ deleted }}) IN ('true', '1'), false) AS is_deletion,
        {{ added.PARTITION }} AS its_partition, {{ added.OFFSET }} AS its_offset
    FROM {{ fresh }}
{% if present %}
    UNION ALL
    SELECT key, {{ TRIP_ID_STRIDE }} + place, true, NULL, NULL
    FROM latest ANTI JOIN (SELECT {{ key }} AS key FROM {{ present }}) USING (key)
    WHERE is_live
{% endif %}
), in_order AS (
    SELECT key, number, is_deletion, latest.place AS latest_place, has_one_version,
        coalesce(-lag(number) OVER its_own, latest.place) AS place_before,
        coalesce(NOT lag(is_deletion) OVER its_own, is_live, false) AS was_live
    FROM fresh LEFT JOIN latest USING (key)
    {# A replayed event must not undo a later one. #}
    WHERE (fresh.its_partition = latest.its_partition AND fresh.its_offset < latest.its_offset) IS NOT true
    WINDOW its_own AS (PARTITION BY key ORDER BY number)
)
SELECT *, number = max(number) OVER (PARTITION BY key) AS is_last
FROM in_order
WHERE was_live OR NOT is_deletion OR number = {{ keep }};

CREATE OR REPLACE TEMP VIEW holders AS
SELECT latest_place // {{ TRIP_ID_STRIDE }} AS file FROM incoming WHERE latest_place IS NOT NULL
