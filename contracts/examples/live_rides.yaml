# An example source: a table whose rows are updated and deleted. Its own primary key tells them apart.
# Copy it into TAXIPIPELINE_CONTRACTS_DIR, set DISPATCH_URL to the database's SQLAlchemy URL,
# then: taxi load --source live_rides
source_type: database
fleet: yellow
source_system: dispatch

url_env: DISPATCH_URL
table: rides
load_type: incremental
watermark_column: updated_at
