{# The pickups in each hour, for each label of a zone. Finding a label is slow, so of an hour's values
   of one length, one stands for all. #}
{% set text = ("raw " ~ pickup) | id %}
SELECT hour, {{ "zone_label(example)" if is_text else "''" }}, sum(pickups)::BIGINT
FROM (
    SELECT date_trunc('hour', {{ pickup | id }}) AS hour, count(*) AS pickups,
    {% if is_text %}
        strlen({{ text }}) AS length, min({{ text }}) AS example
    {% endif %}
    FROM ({{ rows }})
    GROUP BY ALL
)
GROUP BY ALL
