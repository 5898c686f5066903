{# Whether a source's column is a table's rowversion. A view's may be that of only one of its tables. #}
SELECT COUNT(*)
FROM sys.tables AS t
JOIN sys.columns AS col ON col.object_id = t.object_id
WHERE t.object_id = OBJECT_ID(:name) AND col.name = :column
    AND TYPE_NAME(col.user_type_id) IN ('timestamp', 'rowversion')
