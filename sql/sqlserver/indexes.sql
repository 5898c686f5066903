{% import "sqlserver/parts.sql" as parts %}
{% set pickup = contract.roles.pickup %}
{% if contract.primary_key %}
-- The last guard against a trip entering twice. Pickup is part of the hash, so this is as strict as
-- an index on row_hash alone, and it keeps a month's entries together.
{{ parts.index(contract.tables.core, "UX_row_hash", "([" ~ pickup ~ "], row_hash)", unique=true) }}
{{ parts.index(contract.tables.clean, "IX_duplicates", "(batch_id, raw_id) WHERE is_duplicate = 1") }}
{% else %}
{{ parts.index(contract.tables.core, "IX_pickup", "([" ~ pickup ~ "])") }}
{% endif %}
{{ parts.index(totals, "IX_batch", "(batch_id)") }}
{{ parts.index(totals, "IX_day", "(pickup_date)") }}
