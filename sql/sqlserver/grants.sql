-- The least that each kind of user needs. Add one with: ALTER ROLE taxi_loader ADD MEMBER [name];
IF DATABASE_PRINCIPAL_ID('taxi_loader') IS NULL CREATE ROLE taxi_loader;
IF DATABASE_PRINCIPAL_ID('taxi_reader') IS NULL CREATE ROLE taxi_reader;
GO
{% for schema in schemas %}
GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON SCHEMA::{{ schema }} TO taxi_loader;
GRANT SELECT ON SCHEMA::{{ schema }} TO taxi_reader;
{% endfor %}
