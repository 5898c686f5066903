{# The first rows that have a rule's or a flag's code in one build of a file, and not in another. #}
{% set has_the_code = "contains(quality_flags, '%s')" | format(code) if is_a_flag
    else "regexp_matches(rejection_reason, '(^|; )%s')" | format(code) %}
SELECT source_month, source_raw_id AS raw_id, {% for name in columns %}{{ name | id }}::VARCHAR AS {{ name | id }}, {% endfor %}
FROM (FROM {{ rows }} WHERE {{ has_the_code }})
ANTI JOIN (SELECT source_raw_id FROM {{ others }} WHERE {{ has_the_code }}) USING (source_raw_id)
ORDER BY source_raw_id
LIMIT {{ count }}
