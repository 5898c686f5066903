# An example source: the history that the C# TaxiPipeline has loaded.
# Copy it into TAXIPIPELINE_CONTRACTS_DIR, set OLD_TAXI_DATABASE to that tool's connection string,
# then: taxi load --source old_taxi_pipeline
source_type: database
fleet: yellow
source_system: taxi_pipeline

url_env: OLD_TAXI_DATABASE
query: >-
  SELECT trip_id, vendor_id, pickup_datetime, dropoff_datetime, passenger_count, trip_distance,
    rate_code, store_and_fwd_flag, pickup_location_id, dropoff_location_id, payment_type,
    fare_amount, extra, mta_tax, tip_amount, tolls_amount, improvement_surcharge, total_amount,
    congestion_surcharge, airport_fee
  FROM core.Trip
load_type: incremental
watermark_column: trip_id
