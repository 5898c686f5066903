-- The least that each kind of user needs. Add one with: ALTER ROLE taxi_loader ADD MEMBER [name];
{% for role in ("taxi_loader", "taxi_reader") %}
IF DATABASE_PRINCIPAL_ID('{{ role }}') IS NULL
BEGIN
    CREATE ROLE {{ role }};
    IF OBJECT_ID('ops.DeployedObject') IS NOT NULL DELETE FROM ops.DeployedObject WHERE name = 'grants';
END;
{% endfor %}
