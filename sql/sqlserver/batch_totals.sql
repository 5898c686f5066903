{% import "measures.sql" as measures %}
{# One batch in core: what the ledger has totals of, and then its part of the daily mart, twice. #}
{% set counted = "is_reversed = 0 AND " if contract.reversals else "" %}
{% set is_dated = counted ~ "NOT " ~ measures.is_spoiled(contract, "date") %}
SELECT core.*, mart.* FROM (
    SELECT
        COUNT_BIG({{ "CASE WHEN is_reversed = 1 THEN 1 END" if contract.reversals else "CASE WHEN 1 = 0 THEN 1 END" }}) AS reversed,
        COUNT_BIG(CASE WHEN quality_flags IS NOT NULL THEN 1 END) AS flagged,
        SUM({{ measures.amount(contract, "revenue", quoted) }}) AS revenue,
        SUM({{ measures.amount(contract, "distance", quoted) }}) AS distance,
        COUNT_BIG(CASE WHEN {{ is_dated }} THEN 1 END) AS dated_trips,
        SUM(CASE WHEN {{ is_dated }} THEN {{ measures.sound(contract, "revenue", quoted) }} END) AS dated_revenue
    FROM {{ contract.tables.core }} WHERE batch_id = {{ batch_id }}
) AS core
CROSS JOIN (
    SELECT SUM(trips) AS mart_trips, SUM(revenue) AS mart_revenue FROM {{ totals }} WHERE batch_id = {{ batch_id }}
) AS mart
