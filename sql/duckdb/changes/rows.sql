{# An extract of changes. A deletion takes the values of the version that it deletes. The tables
   of this query prefix their own columns, so that none clashes with a source's. #}
{% set values = compared | map("id") | join(", ") %}
WITH fresh AS NOT MATERIALIZED (
    SELECT *, -(file_row_number + 1) AS _taxi_place FROM {{ fresh }}
), all_versions AS NOT MATERIALIZED (
    SELECT _taxi_place, {{ values }} FROM (FROM fresh UNION ALL BY NAME FROM {{ versions }})
), digests AS (
    SELECT _taxi_place AS place, hash({{ values }}) AS digest
    FROM all_versions
    WHERE _taxi_place IN (SELECT unnest([-number, latest_place]) FROM incoming WHERE has_one_version AND is_last)
), effective AS MATERIALIZED (
    SELECT incoming.*
    FROM incoming
{% if not keep_unchanged %}
    LEFT JOIN digests AS mine ON mine.place = -number
    LEFT JOIN digests AS theirs ON theirs.place = latest_place
    WHERE is_deletion OR NOT is_last OR (has_one_version AND mine.digest = theirs.digest) IS NOT true
{% endif %}
), replaced AS (
    SELECT key, string_agg(
        ({{ hashes }}::VARCHAR[])[place // {{ TRIP_ID_STRIDE }} + 1] || ':' || place % {{ TRIP_ID_STRIDE }}, ' ' ORDER BY place
    ) AS places
    FROM versions SEMI JOIN effective USING (key)
    WHERE change IS DISTINCT FROM '{{ added.Change.DELETE }}'
    GROUP BY key
), judged AS (
    SELECT -number AS _taxi_place, coalesce(if(is_deletion, place_before, NULL), -number) AS _taxi_values_from,
        key AS {{ added.KEY }},
        CASE
            WHEN NOT is_last THEN '{{ added.Change.OUTDATED }}'
            WHEN is_deletion THEN '{{ added.Change.DELETE }}'
            WHEN latest_place IS NOT NULL THEN '{{ added.Change.UPDATE }}'
        END AS {{ added.CHANGE }},
        if(is_last, places, NULL) AS {{ added.REPLACES }}
    FROM effective LEFT JOIN replaced USING (key)
)
SELECT {{ values }}, {{ added.KEY }}, {{ added.CHANGE }}, {{ added.REPLACES }},
{% for name in own %}
    {{ name | id }},
{% endfor %}
FROM judged
JOIN all_versions ON all_versions._taxi_place = _taxi_values_from
{% if own %}
JOIN (SELECT _taxi_place, {{ own | map("id") | join(", ") }} FROM fresh) AS events ON events._taxi_place = judged._taxi_place
{% endif %}
