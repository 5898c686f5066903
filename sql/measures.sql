{# A trip's measures, in SQL that both warehouses run. `quoted` writes a column's name. #}

{# REPLACE finds a code because Babelfish cannot always run a LIKE that is inside a view. #}
{% macro is_spoiled(contract, measure) %}
{% set codes = contract.spoiling(measure) %}
{% if codes %}
(quality_flags IS NOT NULL AND ({% for code in codes %}{{ " OR " if not loop.first }}REPLACE(quality_flags, '{{ code }}', '') <> quality_flags{% endfor %}))
{%- else %}
(1 = 0)
{%- endif %}
{% endmacro %}

{# `value`, or NULL where a flag spoils the measure. #}
{% macro if_sound(contract, measure, value) %}
{% if contract.spoiling(measure) %}
CASE WHEN NOT {{ is_spoiled(contract, measure) }} THEN {{ value }} END
{%- else %}
{{ value }}
{%- endif %}
{% endmacro %}

{# Revenue, distance or tips as the file has it. It is NULL only if all its columns are. #}
{% macro amount(contract, measure, quoted) %}
{% set role = contract.roles | attr(measure) %}
{% set columns = (role if measure == "revenue" else [role] | select) | list %}
{% if not columns %}
CAST(NULL AS DECIMAL(10, 2))
{%- elif columns | length == 1 %}
{{ quoted(columns[0]) }}
{%- else %}
CASE WHEN COALESCE({% for name in columns %}{{ quoted(name) }}{{ ", " if not loop.last }}{% endfor %}) IS NOT NULL
THEN {% for name in columns %}{{ " + " if not loop.first }}COALESCE({{ quoted(name) }}, 0){% endfor %} END
{%- endif %}
{% endmacro %}

{% macro sound(contract, measure, quoted) %}
{{ if_sound(contract, measure, amount(contract, measure, quoted)) }}
{%- endmacro %}

{# Rows that were stored before the zone columns existed have only the file's own zone. #}
{% macro zone(contract, name, quoted) %}
{% set own = contract.zone_sources.get(name, [none])[0] %}
{% if name not in contract.zone_sources %}
CAST(NULL AS INT)
{%- else %}
{{ "COALESCE(%s, %s)" | format(name, quoted(own)) if own else name }}
{%- endif %}
{% endmacro %}

{# Until they got files of their own, the high-volume companies' trips were among the FHV trips. #}
{% macro company_by_base(contract, bases, quoted) %}
{% if not contract.roles.license and "dispatching_base_num" in contract.columns %}
CASE WHEN source_month < '2019-02' THEN CASE UPPER(LTRIM(RTRIM({{ quoted("dispatching_base_num") }})))
{%- for base, name in bases.items() %} WHEN {{ base | literal }} THEN {{ name | literal }}{% endfor %} END END
{%- endif %}
{% endmacro %}
