{# The rows of `mine` whose key is also in `theirs`. #}
SELECT mine.raw_id
FROM ({{ mine }}) AS mine
SEMI JOIN ({{ theirs }}) AS theirs ON
{% for name in key %}
    {{ "AND " if not loop.first }}mine.{{ name | id }} {{ "=" if name == pickup else "IS NOT DISTINCT FROM" }} theirs.{{ name | id }}
{% endfor %}
