{% import "measures.sql" as measures %}
{# The trips that one version has and the other may lack, with the same columns and types for both.
   Each part was built with one contract. Of a part that `stays`, only the remarked rows can differ. #}
CREATE OR REPLACE TEMP VIEW {{ name }} AS
{% for built, rows, stays in parts %}
{% set has = typed_columns(built) %}
SELECT trip_id, source_month,
{% for column, type in columns.items() %}
    {% if column == "is_reversed" %}
    {{ "is_reversed IS TRUE" if built.reversals else "false" }}
    {% elif column not in has %}
    NULL::{{ type }}
    {% else %}
    {{ column | id if has[column] == type else "TRY_CAST(%s AS %s)" | format(column | id, type) }}
    {% endif %}
    AS {{ column | id }},
{% endfor %}
    if({{ "is_reversed IS TRUE" if built.reversals else "false" }}, NULL, {{ measures.sound(built, "revenue", quoted) }}) AS "counted revenue"
FROM {{ rows }}
{{ "SEMI JOIN remarked USING (trip_id)" if stays }}
{{ "UNION ALL" if not loop.last }}
{% endfor %}
