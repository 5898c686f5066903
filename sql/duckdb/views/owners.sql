{# The listed files of one kind, spelled as DuckDB spells them, each with its batch. #}
SELECT file, batch_id, source_month
FROM glob({{ pattern }})
JOIN read_json([{{ listing | join(", ") }}], format = 'newline_delimited', allow_empty = true, hive_partitioning = false,
    columns = {kind: 'VARCHAR', path: 'VARCHAR', batch_id: 'BIGINT', source_month: 'VARCHAR'})
    ON kind = '{{ kind }}' AND parse_path(file)[-2:] = parse_path(path)[-2:]
