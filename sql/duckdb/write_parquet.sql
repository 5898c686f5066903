{# Small dictionaries give up early on times and ids, which delta encoding packs better. #}
COPY ({{ query }}) TO {{ target.as_posix() | literal }} (
    FORMAT parquet,
    PARQUET_VERSION v2,
    DICTIONARY_SIZE_LIMIT 4000,
    WRITE_BLOOM_FILTER false,
{% if by is defined %}
    PARTITION_BY {{ by }}, WRITE_PARTITION_COLUMNS, RETURN_STATS
{% else %}
    USE_TMP_FILE false
{% endif %}
)
