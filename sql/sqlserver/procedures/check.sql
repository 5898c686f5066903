-- Tests the trips in core against the rules of ops.[Rule], and changes nothing. A rule that has no
-- equivalent in T-SQL is "not checked". `taxi verify` runs the same query for each batch.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT = NULL,
    @source_month CHAR(7) = NULL
AS
BEGIN
    SET NOCOUNT ON;
{% set where = "(@batch_id IS NULL OR batch_id = @batch_id) AND (@source_month IS NULL OR source_month = @source_month)" %}
    {% filter indent %}{% include "sqlserver/rule_check.sql" %}{% endfilter %}

    OPTION (RECOMPILE);
END;
