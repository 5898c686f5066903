{# An event's row as JSON, or NULL if it is too long to be one. #}
{% macro record(longest) %}
if(strlen(coalesce(unwrapped, event)) <= {{ longest }}, coalesce(unwrapped, event), NULL)
{%- endmacro %}
