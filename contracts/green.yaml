# Green (borough) taxi trips. What is not said here is as in yellow.yaml.
title: Green taxi
first_month: "2013-08"  # as CSV; the TLC's Parquet files begin in 2014-01
reported_as: {Green: null}
entity: green_trips
bronze_target: bronze.mobility.green_trips

borrow:
  from: yellow
  columns:
    [vendor_id, pickup_datetime, dropoff_datetime, passenger_count, trip_distance, rate_code,
     store_and_fwd_flag, pickup_location_id, dropoff_location_id, payment_type, fare_amount, extra,
     mta_tax, tip_amount, tolls_amount, improvement_surcharge, total_amount, congestion_surcharge,
     cbd_congestion_fee, request_source, pickup_longitude, pickup_latitude, dropoff_longitude,
     dropoff_latitude]
  rules: [R001, R002, R003, R004, R005, R006, R007, R008, R009, R010, R011]
  flags: [Q001, Q002, Q003, Q004, Q005]

columns:
  pickup_datetime: {aliases: [lpep_pickup_datetime]}
  dropoff_datetime: {aliases: [lpep_dropoff_datetime]}
  ehail_fee:
    type: DECIMAL(10,2)
    description: Fee for an electronic hail
  trip_type:
    type: SMALLINT
    description: 1 street hail, 2 dispatch
    words: {STREET HAIL: 1, DISPATCH: 2}
