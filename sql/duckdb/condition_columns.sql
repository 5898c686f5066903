{# Beside a row's own columns, a contract's conditions can read these two. #}
(epoch_us({{ contract.roles.dropoff | id }}) - epoch_us({{ contract.roles.pickup | id }})) / 1e6 AS duration_seconds,
{% if months | length == 1 %}
TIMESTAMP '{{ months[0] }}-01' AS batch_month
{% else %}
{# A file that spans months gives the first of them the rows that fit no other. #}
if(strftime({{ contract.roles.pickup | id }}, '%Y-%m') IN ({{ months | map("literal") | join(", ") }}),
    date_trunc('month', {{ contract.roles.pickup | id }}), TIMESTAMP '{{ months[0] }}-01') AS batch_month
{% endif %}
