{# Each key's versions in Bronze, and the latest of them. A row from before its source had a key
   is a key of its own. #}
{% set place_in_topic = added.PARTITION ~ " || '@' || " ~ added.OFFSET %}
{% set signs = [place_in_topic] + ([key_columns | map("id") | join(" || chr(31) || ")] if key_columns else []) if fresh else [] %}
CREATE OR REPLACE TEMP TABLE versions AS
FROM (
    SELECT coalesce({% for _ in signs %}_taxi_shared_{{ loop.index }}, {% endfor %}{{ key }}, 'row ' || _taxi_place) AS key, _taxi_place AS place,
        {{ added.CHANGE }} AS change, {{ mark }}::VARCHAR AS mark,
        {{ added.PARTITION }} AS its_partition, {{ added.OFFSET }} AS its_offset
    FROM {{ versions }}
{# An event without a key takes that of a fresh one in its place, or with its values in the key's columns. #}
{% for sign in signs %}
    LEFT JOIN (
        SELECT {{ sign }} AS _taxi_sign_{{ loop.index }}, min({{ added.KEY }}) AS _taxi_shared_{{ loop.index }}
        FROM {{ fresh }}
        GROUP BY ALL
    ) ON _taxi_sign_{{ loop.index }} = if({{ key }} = {{ place_in_topic }}, {{ sign }}, NULL)
{% endfor %}
    WHERE {{ added.CHANGE }} IS DISTINCT FROM '{{ added.Change.OUTDATED }}'
)
WHERE {{ wanted }};

{# A key is settled if it has one row that nothing replaces. It can have several. #}
CREATE OR REPLACE TEMP TABLE latest AS
SELECT versions.*, change IS DISTINCT FROM '{{ added.Change.DELETE }}' AS is_live,
    is_live AND (change IS NOT NULL OR copies = 1) AS has_one_version
FROM versions JOIN (SELECT max(place) AS place, count(*) AS copies FROM versions GROUP BY key) USING (place)
