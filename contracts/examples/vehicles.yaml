# An example entity that comes as files. Copy it into TAXIPIPELINE_CONTRACTS_DIR, then put a file
# such as vehicles_2024-01-31.csv in the inbox, or name it to `taxi load`.
source_system: fleet_office
domain: mobility
entity: vehicles
bronze_target: bronze.mobility.vehicles

file_name_pattern: vehicles_*
required_columns: [license_number, vin]
on_schema_drift: quarantine
on_unusual_volume: quarantine
