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

{# Times are New York's wall clock, which skips from 2:00 to 3:00 on March's second Sunday, and has
   the hour from 1:00 twice on November's first. Within that hour, the shorter trip is taken. #}
{% macro clock_change_ms(pickup, dropoff) %}
{% set march = sunday_by(dropoff, 3, 14) %}
{% set november = sunday_by(dropoff, 11, 7) %}
CASE month({{ dropoff }})
    WHEN 3 THEN if({{ pickup }} < {{ march }} + INTERVAL 2 HOUR AND {{ dropoff }} >= {{ march }} + INTERVAL 3 HOUR, -3600000, 0)
    WHEN 11 THEN if(
        ({{ pickup }} < {{ november }} + INTERVAL 1 HOUR AND {{ dropoff }} >= {{ november }} + INTERVAL 2 HOUR)
        OR ({{ dropoff }} < {{ pickup }} AND {{ dropoff }} >= {{ november }} + INTERVAL 1 HOUR AND {{ pickup }} < {{ november }} + INTERVAL 2 HOUR),
        3600000, 0)
    ELSE 0 END
{%- endmacro %}

{% macro sunday_by(time, month, day) %}
{% set last = "make_date(year(%s), %d, %d)" | format(time, month, day) %}
({{ last }} - dayofweek({{ last }})::INT)
{%- endmacro %}

{# Whole hundredths of a minute, half away from zero, in exact arithmetic. A dropoff before 2000 is a
   placeholder. #}
{% macro duration_minutes(pickup, dropoff) %}
{% set ms = "(epoch_ms(%s) - epoch_ms(%s) + %s)" | format(dropoff, pickup, clock_change_ms(pickup, dropoff)) %}
CASE WHEN {{ dropoff }} >= TIMESTAMP '2000-01-01' OR {{ dropoff }} >= {{ pickup }}
THEN CAST(round(CAST({{ ms }} // 60 AS DECIMAL(17, 0)) * 0.001, 2) AS DECIMAL(14, 2)) END
{%- endmacro %}

{# Rows that were stored before the zone columns existed have only the file's own zone. #}
{% macro zones_and_flags(contract) %}
{% for name, (zone, _) in contract.zone_sources.items() %}
    coalesce({{ name }}, {{ zone | id if zone else "NULL" }}) AS {{ name }},
{% endfor %}
    quality_flags
{% endmacro %}

{% macro trip_columns(contract, columns) %}
{% set extra = contract.primary_key_when_present %}
{% for name in columns %}
    {{ name | id }},
{% endfor %}
    {{ duration_minutes(contract.roles.pickup | id, contract.roles.dropoff | id) }} AS trip_duration_minutes,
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
