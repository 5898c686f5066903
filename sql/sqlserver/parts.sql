{# Pieces that the statements share. #}

{% macro names(columns, prefix="") %}
{% for name in columns %}{{ prefix }}[{{ name }}]{{ ", " if not loop.last }}{% endfor %}
{%- endmacro %}

{% macro ids(list) %}
SELECT CAST(value AS BIGINT) FROM STRING_SPLIT({{ list }}, ',') WHERE value <> ''
{%- endmacro %}

{# Joins two aliases on the whole key. `trip` stands for core, which has its own name for raw_id. #}
{% macro same_row(one, other) %}
{{ one }}.batch_id = {{ other }}.batch_id AND {{ raw_id(one) }} = {{ raw_id(other) }}
{%- endmacro %}

{% macro raw_id(alias) %}
{{ alias }}.{{ "source_raw_id" if alias == "trip" else "raw_id" }}
{%- endmacro %}

{# A range, where `=` would do, for the first table of a join. Statistics know nothing of a new
   batch. Given `=`, a planner may take both sides for one row, and scan one for each of the other. #}
{% macro of_batch(alias, id) %}
{{ alias }}.batch_id BETWEEN {{ id }} AND {{ id }}
{%- endmacro %}

{% macro record(name, fingerprint) %}
DELETE FROM ops.DeployedObject WHERE name = '{{ name }}';
INSERT INTO ops.DeployedObject (name, fingerprint, deployed_at) VALUES ('{{ name }}', '{{ fingerprint }}', SYSUTCDATETIME());
{%- endmacro %}

{% macro marked(marks) %}
{% for name, mark in marks.items() %}('{{ name }}', {{ mark | literal }}){{ ",\n" if not loop.last }}{% endfor %}
{%- endmacro %}

{% macro has_index(table, name) %}
EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID('{{ table }}') AND name LIKE '{{ name }}%')
{%- endmacro %}

{% macro is_columnstore(table) %}
EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID('{{ table }}') AND type = 5)
{%- endmacro %}

{% macro index(table, name, definition) %}
IF NOT {{ has_index(table, name) }}
    CREATE INDEX {{ name }} ON {{ table }} {{ definition }} WITH (DATA_COMPRESSION = PAGE);
{%- endmacro %}

{# A columnstore is partitioned by month, and an index that is unique across months cannot be. #}
{% macro unique_index(table, name, definition) %}
{% set statement = "CREATE UNIQUE INDEX %s ON %s %s WITH (DATA_COMPRESSION = PAGE)" | format(name, table, definition) %}
BEGIN
    IF {{ is_columnstore(table) }}
        {{ statement }} ON [PRIMARY];
    ELSE
        {{ statement }};
END
{%- endmacro %}
