{% import "sqlserver/parts.sql" as parts %}
{% set core = contract.tables.core %}
{% set pickup = "[" ~ contract.roles.pickup ~ "]" %}
{% set keyed = "(" ~ pickup ~ ", row_hash) WHERE row_hash IS NOT NULL" %}
{% if contract.no_key_without or not contract.primary_key %}
-- Rows without a key have no hash, and a unique index over them would take their NULLs for equal.
IF {{ parts.has_index(core, "UX_row_hash") }}
    DROP INDEX UX_row_hash ON {{ core }};
{{ parts.index(core, "IX_pickup", "(" ~ pickup ~ ")") }}
{% endif %}
{% if contract.primary_key %}
-- The last guard against a trip entering twice. Pickup is part of the hash, so this is as strict as
-- an index on row_hash alone, and it keeps a month's entries together.
{% if contract.no_key_without %}
IF NOT {{ parts.has_index(core, "UX_keyed") }}
{{ parts.unique_index(core, "UX_keyed", keyed) }};
{% else %}
IF NOT {{ parts.has_index(core, "UX_") }}
BEGIN
    -- A contract that has just gained a key still has rows that were loaded without one.
    IF EXISTS (SELECT 1 FROM {{ core }} WHERE row_hash IS NULL)
    {{ parts.unique_index(core, "UX_keyed", keyed) | indent }}
    ELSE
    {{ parts.unique_index(core, "UX_row_hash", "(" ~ pickup ~ ", row_hash)") | indent }};
END;
{% endif %}
{% endif %}
-- Staging's duplicate_of and the marts name a trip by its id.
IF NOT {{ parts.has_index(core, "IX_trip_id") }}
{{ parts.unique_index(core, "IX_trip_id", "(trip_id)") }};
-- A columnstore finds a month by its partition.
IF NOT {{ parts.is_columnstore(core) }}
{{ parts.index(core, "IX_month", "(source_month)") | indent(first=true) }}
{{ parts.index(contract.tables.clean, "IX_duplicates", "(batch_id, raw_id) WHERE is_duplicate = 1") }}
{{ parts.index(totals, "IX_batch", "(batch_id)") }}
{{ parts.index(totals, "IX_day", "(pickup_date)") }}
