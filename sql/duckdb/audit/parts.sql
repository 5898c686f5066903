{# What a trip looks like in one way: a hash of some of its values, or NULL if one is missing. #}
{% macro key(look, move=0) -%}
CASE WHEN {{ look | map("id") | join(" IS NOT NULL AND ") }} IS NOT NULL THEN hash(
    '{{ look | join }}', {{ look[0] | id }} + {{ move }}, {{ look[1:] | map("id") | join(", ") }}) END
{%- endmacro %}
