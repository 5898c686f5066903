IF OBJECT_ID('{{ name }}') IS NOT NULL DROP VIEW {{ name }};
GO
CREATE VIEW {{ name }} AS
{{ query }}
