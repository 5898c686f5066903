{# The columns of a source table's primary key. SQLAlchemy's own query finds none on Babelfish. #}
SELECT col.name
FROM sys.indexes AS i
JOIN sys.index_columns AS part ON part.object_id = i.object_id AND part.index_id = i.index_id
JOIN sys.columns AS col ON col.object_id = i.object_id AND col.column_id = part.column_id
WHERE i.object_id = OBJECT_ID(:name) AND i.is_primary_key = 1
ORDER BY part.key_ordinal
