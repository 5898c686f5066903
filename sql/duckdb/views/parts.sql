{# Pieces that the views share. #}

{% macro key_text(contract, names) %}
concat(
{% for name in names %}
    {{ "'|', " if not loop.first }}
    {%- if contract.columns[name].kind == "time" %}strftime({{ name | id }}, '%Y-%m-%d %H:%M:%S.%g'){% else %}{{ name | id }}{% endif %}
    {{- "," if not loop.last }}
{% endfor %}
)
{% endmacro %}

{% macro trip_columns(contract) %}
{% set extra = contract.primary_key_when_present %}
{% for name in contract.columns %}
    {{ name | id }},
{% endfor %}
    {# Whole hundredths of a minute, half away from zero, in exact arithmetic. #}
    {% set ms = "(epoch_ms(%s) - epoch_ms(%s))" | format(contract.roles.dropoff | id, contract.roles.pickup | id) %}
    CAST(CAST(({{ ms }} + sign({{ ms }})::BIGINT * 300) // 600 AS DECIMAL(14, 0)) * 0.01 AS DECIMAL(14, 2))
        AS trip_duration_minutes,
{% if not contract.primary_key %}
    NULL::BLOB AS row_hash
{% else %}
    CASE WHEN {{ contract.no_key_without | map("id") | join(" IS NOT NULL OR ") ~ " IS NOT NULL" if contract.no_key_without else "true" }}
    THEN unhex(sha256({{ key_text(contract, contract.primary_key) }}
    {% if extra %}
        || if({{ extra | map("id") | join(" IS NULL AND ") }} IS NULL, '', '|' || {{ key_text(contract, extra) }})
    {% endif %}
    )) END AS row_hash
{% endif %}
{% endmacro %}
