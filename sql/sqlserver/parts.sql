{# Pieces that the statements share. #}

{% macro names(columns, prefix="") %}
{% for name in columns %}{{ prefix }}[{{ name }}]{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{% macro ids(list) %}
SELECT CAST(value AS BIGINT) FROM STRING_SPLIT({{ list }}, ',') WHERE value <> ''
{%- endmacro %}

{# DATEDIFF would overflow on a dropoff in the year 3019. #}
{% macro milliseconds(contract) %}
DATEDIFF_BIG(MILLISECOND, [{{ contract.roles.pickup }}], [{{ contract.roles.dropoff }}])
{%- endmacro %}

{% macro drop_procedure(name) %}
IF OBJECT_ID('{{ name }}') IS NOT NULL DROP PROCEDURE {{ name }};
GO
{%- endmacro %}

{% macro has_index(table, name) %}
EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID('{{ table }}') AND name LIKE '{{ name }}%')
{%- endmacro %}

{% macro index(table, name, definition, unique=false) %}
IF NOT {{ has_index(table, name) }}
    CREATE {{ "UNIQUE " if unique }}INDEX {{ name }} ON {{ table }} {{ definition }};
{%- endmacro %}
