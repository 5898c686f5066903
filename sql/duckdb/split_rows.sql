{# Sorts a stretch of a file's rows into a folder a month. The files are read once and removed. #}
{% set in_stretch = "raw_id BETWEEN %d AND %d" | format(first, last) %}
COPY (
    FROM (FROM ({{ rows.query }}) WHERE {{ in_stretch }})
    JOIN (FROM ({{ placed }}) WHERE {{ in_stretch }}) USING (raw_id)
) TO {{ target.as_posix() | literal }} (
    FORMAT parquet, PARTITION_BY "part", APPEND, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 4000,
    WRITE_BLOOM_FILTER false
)
