{# Of the rows of `subject`: how many there are, and how many match `other` roughly. #}
{% macro rough(side) %}
hash(
    epoch_us({{ side }}.{{ roles.pickup | id }}) // 60000000,
    epoch_us({{ side }}.{{ roles.dropoff | id }}) // 60000000,
    {{ side }}.{{ (roles.distance or roles.vendor) | id }}
)
{% endmacro %}
SELECT count(*), count(*) FILTER ({{ rough("subject") }} IN (SELECT {{ rough("other") }} FROM {{ other }} AS other))
FROM {{ subject }} AS subject
