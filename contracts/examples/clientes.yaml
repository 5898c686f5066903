# An example entity: a table that is not trips, and so stops at Bronze.
# Copy it into TAXIPIPELINE_CONTRACTS_DIR, set ERP_URL to the database's SQLAlchemy URL,
# then: taxi load --source clientes
source_system: erp
domain: financeiro
entity: clientes
source_type: database
load_type: incremental
expected_format: parquet
primary_key: [id_cliente]
watermark_column: updated_at
required_columns: [id_cliente, nome, cpf_cnpj, updated_at]
landing_retention_days: 15
bronze_target: bronze.financeiro.clientes
allow_schema_evolution: false
on_schema_drift: quarantine
