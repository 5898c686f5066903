{# A row for each fresh event that shares its Kafka key with another, or deletes it. A key's events
   fall into lives, each ended by a deletion, and `row_key` is the key of that life's row. #}
{% set sign = key_columns | map("id") | join(" || chr(31) || ") %}
CREATE OR REPLACE TEMP TABLE same_kafka_key AS
WITH copies AS MATERIALIZED (
    FROM (
        SELECT coalesce({{ added.MESSAGE_KEY }}, {{ "_taxi_borrowed" if sign else "NULL" }}) AS kafka_key,
            {{ added.PARTITION }} AS its_partition, {{ added.OFFSET }} AS its_offset,
            _taxi_place AS place, _taxi_number AS number, {{ added.KEY }} AS own_key, {{ key }} AS key,
            {{ added.IS_DELETION }} IS NOT NULL OR {{ added.CHANGE }} IS NOT DISTINCT FROM '{{ added.Change.DELETE }}' AS is_deletion
        FROM {{ everything }}
{% if sign %}
        {# An event that was kept without its Kafka key has the key's fields among its values. #}
        LEFT JOIN (
            SELECT {{ sign }} AS _taxi_sign, min({{ added.MESSAGE_KEY }}) AS _taxi_borrowed FROM {{ fresh }} GROUP BY ALL
        ) ON _taxi_sign = if({{ added.MESSAGE_KEY }} IS NULL AND _taxi_number IS NULL, {{ sign }}, NULL)
{% endif %}
        WHERE {{ added.MALFORMED }} IS NULL
    )
    WHERE kafka_key IN (SELECT {{ added.MESSAGE_KEY }} FROM {{ fresh }})
), events AS (
    SELECT *, min(place) OVER (PARTITION BY kafka_key, its_partition) AS partitions_turn
    FROM copies
    SEMI JOIN (SELECT kafka_key FROM copies GROUP BY ALL HAVING count(*) > 1 OR bool_or(is_deletion)) USING (kafka_key)
    {# A replayed event is there more than once. #}
    QUALIFY place = max(place) OVER (PARTITION BY kafka_key, its_partition, its_offset)
), in_order AS MATERIALIZED (
    SELECT *, row_number() OVER its_key AS turn, sum(is_deletion::INTEGER) OVER its_key - is_deletion::INTEGER AS life
    FROM events
    WINDOW its_key AS (PARTITION BY kafka_key ORDER BY partitions_turn, its_offset)
), lives AS (
    SELECT kafka_key, life, min(turn) AS first_turn, count(DISTINCT key) AS row_keys,
        coalesce(arg_max(key, turn) FILTER (number IS NULL), arg_min(key, turn)) AS row_key
    FROM in_order
    WHERE NOT is_deletion
    GROUP BY ALL
)
SELECT number, its_partition || ':' || its_offset AS place_in_topic, own_key, is_deletion, row_key, row_keys,
    turn > first_turn AS follows_a_row, turn = 1 AS is_first
FROM in_order LEFT JOIN lives USING (kafka_key, life)
WHERE number IS NOT NULL
