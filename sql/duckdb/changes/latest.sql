{# Each key's versions in Bronze, and the latest of them. A row from before its source had a key
   is a key of its own. #}
CREATE OR REPLACE TEMP TABLE versions AS
FROM (
    SELECT coalesce({{ key }}, 'row ' || _taxi_place) AS key, _taxi_place AS place,
        {{ added.CHANGE }} AS change, {{ mark }}::VARCHAR AS mark,
        {{ added.PARTITION }} AS its_partition, {{ added.OFFSET }} AS its_offset
    FROM {{ versions }}
    WHERE {{ added.CHANGE }} IS DISTINCT FROM '{{ added.Change.OUTDATED }}'
)
WHERE {{ wanted }};

{# A key is settled if it has one row that nothing replaces. Format 0001 could give it several. #}
CREATE OR REPLACE TEMP TABLE latest AS
SELECT versions.*, change IS DISTINCT FROM '{{ added.Change.DELETE }}' AS is_live,
    is_live AND (change IS NOT NULL OR copies = 1) AS has_one_version
FROM versions JOIN (SELECT max(place) AS place, count(*) AS copies FROM versions GROUP BY key) USING (place)
