{% import "sqlserver/parts.sql" as parts %}
{% set pickup = contract.roles.pickup %}
{% if contract.primary_key %}
-- The last guard against a trip entering twice. Pickup is part of the hash, so this is as strict as
-- an index on row_hash alone, and it keeps a month's entries together.
{% if contract.no_key_without %}
-- Rows without a key have no hash, and a unique index would take their NULLs for equal.
IF EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID('{{ contract.tables.core }}') AND name LIKE 'UX_row_hash%')
    DROP INDEX UX_row_hash ON {{ contract.tables.core }};
{{ parts.index(contract.tables.core, "UX_keyed", "([" ~ pickup ~ "], row_hash) WHERE row_hash IS NOT NULL", unique=true) }}
{% else %}
{{ parts.index(contract.tables.core, "UX_row_hash", "([" ~ pickup ~ "], row_hash)", unique=true) }}
{% endif %}
{% endif %}
{% if contract.no_key_without or not contract.primary_key %}
{{ parts.index(contract.tables.core, "IX_pickup", "([" ~ pickup ~ "])") }}
{% endif %}
{{ parts.index(contract.tables.clean, "IX_duplicates", "(batch_id, raw_id) WHERE is_duplicate = 1") }}
{{ parts.index(totals, "IX_batch", "(batch_id)") }}
{{ parts.index(totals, "IX_day", "(pickup_date)") }}
