{# Each statement by itself, so that a later one can name a column that an earlier one adds. #}
IF EXISTS (SELECT 1 FROM ops.LedgerVersion WHERE version_num = '{{ old }}')
BEGIN
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;
{% for statement in statements %}
    EXEC (N{{ statement | literal }});
{% endfor %}
    UPDATE ops.LedgerVersion SET version_num = '{{ new }}';
    COMMIT TRANSACTION;
END;
