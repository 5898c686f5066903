{# Sorts a stretch of a file's rows into a folder a month. #}
COPY ({{ rows }}) TO {{ target.as_posix() | literal }} (
    FORMAT parquet, PARTITION_BY _month, APPEND, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 4000,
    WRITE_BLOOM_FILTER false
)
