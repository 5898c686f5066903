# Yellow taxi trips. Tables, SQL, checks and the UI's schemas all derive from this file.
# docs/reference/contracts.md explains each field.
title: Yellow taxi
first_month: "2009-01"
core_table: Trip
reported_as: {Yellow: null}

source_system: nyc_tlc
domain: mobility
entity: yellow_trips
source_type: file
load_type: incremental
expected_formats: [parquet, csv, json, excel, xml]
landing_retention_days: 15
bronze_target: bronze.mobility.yellow_trips
allow_schema_evolution: true
on_schema_drift: warn

# Names match without regard to case, spaces or punctuation: PULocationID also covers PUlocationID.
columns:
  vendor_id:
    type: INT
    description: The company that recorded the trip
    aliases: [vendor_name]
    words:
      {CMT: 1, VTS: 2, DDS: 3, CREATIVE MOBILE TECHNOLOGIES: 1, CREATIVE MOBILE TECHNOLOGIES LLC: 1,
       VERIFONE: 2, VERIFONE INC: 2, CURB MOBILITY: 2, CURB MOBILITY LLC: 2, MYLE TECHNOLOGIES: 6,
       MYLE TECHNOLOGIES INC: 6, HELIX: 7}
  pickup_datetime:
    type: DATETIME2(3)
    description: When the trip began, New York wall-clock time
    aliases: [tpep_pickup_datetime, Trip_Pickup_DateTime]
  dropoff_datetime:
    type: DATETIME2(3)
    description: When the trip ended, New York wall-clock time
    aliases: [tpep_dropoff_datetime, Trip_Dropoff_DateTime]
  passenger_count:
    type: SMALLINT
    description: Passengers, as entered by the driver
  trip_distance:
    type: DECIMAL(10,2)
    description: Miles
  rate_code:
    type: SMALLINT
    description: 1 standard, 2 JFK, 3 Newark, 4 Nassau or Westchester, 5 negotiated, 6 group, 99 unknown
    aliases: [RatecodeID]
    words:
      {STANDARD RATE: 1, STANDARD: 1, JFK: 2, NEWARK: 3, NASSAU OR WESTCHESTER: 4,
       NEGOTIATED FARE: 5, NEGOTIATED: 5, GROUP RIDE: 6, NULL/UNKNOWN: 99, UNKNOWN: 99}
  store_and_fwd_flag:
    type: CHAR(1)
    description: Y when the record was held in the vehicle before it was sent
    aliases: [store_and_forward]
    words:
      {"Y": "Y", "N": "N", "1": "Y", "0": "N", "YES": "Y", "NO": "N", "TRUE": "Y", "FALSE": "N",
       STORE AND FORWARD TRIP: "Y", NOT A STORE AND FORWARD TRIP: "N"}
  pickup_location_id:
    type: INT
    description: TLC taxi zone of the pickup
    aliases: [PULocationID]
  dropoff_location_id:
    type: INT
    description: TLC taxi zone of the dropoff
    aliases: [DOLocationID]
  payment_type:
    type: SMALLINT
    description: 0 flex fare, 1 card, 2 cash, 3 no charge, 4 dispute, 5 unknown, 6 voided
    words:
      {CREDIT: 1, CRE: 1, CRD: 1, CASH: 2, CAS: 2, CSH: 2, NO CHARGE: 3, "NO": 3, NOC: 3,
       DISPUTE: 4, DIS: 4, UNK: 5, CREDIT CARD: 1, CARD: 1, UNKNOWN: 5, VOIDED TRIP: 6, VOIDED: 6,
       FLEX FARE TRIP: 0, FLEX FARE: 0}
  fare_amount:
    type: DECIMAL(10,2)
    description: The meter's fare for time and distance, in dollars
    aliases: [Fare_Amt]
  extra:
    type: DECIMAL(10,2)
    description: Rush-hour, overnight and other extras
    aliases: [surcharge]
  mta_tax:
    type: DECIMAL(10,2)
    description: MTA tax
  tip_amount:
    type: DECIMAL(10,2)
    description: Tips paid by card; cash tips are not recorded
    aliases: [Tip_Amt]
  tolls_amount:
    type: DECIMAL(10,2)
    description: Tolls
    aliases: [Tolls_Amt]
  improvement_surcharge:
    type: DECIMAL(10,2)
    description: Improvement surcharge, from 2015
    aliases: [imp_surcharge]
  total_amount:
    type: DECIMAL(10,2)
    description: The total charged, without cash tips
    aliases: [Total_Amt]
  congestion_surcharge:
    type: DECIMAL(10,2)
    description: New York State congestion surcharge, from 2019
  airport_fee:
    type: DECIMAL(10,2)
    description: Fee for pickups at airports
  cbd_congestion_fee:
    type: DECIMAL(10,2)
    description: Congestion Relief Zone fee, from 2025
  request_source:
    type: TEXT
    description: How the trip was requested, from 2026-06
  pickup_longitude:
    type: DECIMAL(12,6)
    description: Longitude of the pickup, in files that have no zones
    aliases: [Start_Lon]
  pickup_latitude:
    type: DECIMAL(12,6)
    description: Latitude of the pickup, in files that have no zones
    aliases: [Start_Lat]
  dropoff_longitude:
    type: DECIMAL(12,6)
    description: Longitude of the dropoff, in files that have no zones
    aliases: [End_Lon]
  dropoff_latitude:
    type: DECIMAL(12,6)
    description: Latitude of the dropoff, in files that have no zones
    aliases: [End_Lat]

required_columns: [pickup_datetime, dropoff_datetime, trip_distance, fare_amount, total_amount]
required_any_of:
  - [pickup_location_id, dropoff_location_id]
  - [pickup_longitude, pickup_latitude, dropoff_longitude, dropoff_latitude]

# What tells fleets apart when their columns do not. Every contract that borrows this one has it.
fleet_signs:
  # A column that names each row's fleet, with its values. A fleet's own name is always one.
  columns:
    cab_type_id: {"1": yellow, "2": green}
    cab_type:
      <<: &fleet_words
        {yellow taxi: yellow, yellow cab: yellow, medallion: yellow, green taxi: green,
         green cab: green, boro taxi: green, SHL: green, HVFHV: fhvhv, HVFHS: fhvhv}
      "1": yellow
      "2": green
    taxi_type: *fleet_words
    service_type: *fleet_words
    fleet: *fleet_words
    fleet_name: *fleet_words
    taxi_color: *fleet_words
    cab_color: *fleet_words
    color: *fleet_words
  # In a file with such a column, one fleet's names serve for all of them.
  mixed_aliases:
    pickup_datetime: [tpep_pickup_datetime, lpep_pickup_datetime]
    dropoff_datetime: [tpep_dropoff_datetime, lpep_dropoff_datetime]
  # The yellow CSVs of 2010 to 2014, and BigQuery's yellow tables, would otherwise fit green as well.
  telltale_names: {surcharge: yellow, imp_surcharge + airport_fee: yellow}

# Rows that agree on all of these are one trip. The order is the order inside row_hash.
primary_key:
  [vendor_id, pickup_datetime, dropoff_datetime, passenger_count, trip_distance,
   pickup_location_id, dropoff_location_id, fare_amount, total_amount]
# Without zones, the nine columns above would merge different trips.
primary_key_when_present: [pickup_longitude, pickup_latitude, dropoff_longitude, dropoff_latitude]

roles:
  pickup: pickup_datetime
  dropoff: dropoff_datetime
  vendor: vendor_id
  pickup_zone: pickup_location_id
  dropoff_zone: dropoff_location_id
  pickup_point: [pickup_longitude, pickup_latitude]
  dropoff_point: [dropoff_longitude, dropoff_latitude]
  distance: trip_distance
  fare: fare_amount
  tips: tip_amount
  revenue: [total_amount]

# A rejected row cancels one trip that has the same values in `same`, and the opposite
# of its negative amounts. That trip stays in core as `is_reversed`, and out of the marts.
reversals:
  same: [vendor_id, pickup_datetime, dropoff_datetime, pickup_location_id, dropoff_location_id]
  opposite: [fare_amount, total_amount]

# A row is rejected when `reject_when` is true; NULL passes. A rule's check warns when the share of
# a month's rows that break it is above `tolerance`. `real_ride_when` tells the rides that did take
# place, which mart.FleetMonth counts apart from the other rejected rows.
rules:
  R001:
    name: pickup_present
    reject_when: pickup_datetime IS NULL
    reason: pickup is missing or unreadable
    tolerance: 0.01
  R002:
    name: dropoff_present
    reject_when: dropoff_datetime IS NULL
    reason: dropoff is missing or unreadable
    tolerance: 0.01
  R003:
    name: dropoff_after_pickup
    reject_when: dropoff_datetime <= pickup_datetime
    reason: dropoff is not after pickup
    tolerance: 0.03
    note: >-
      Vendor 7 reports dropoff equal to pickup, and the hour that repeats each November puts some
      dropoffs first. The split by vendor tells the two apart.
    real_ride_when: >-
      (vendor_id = 7 AND duration_seconds = 0)
      OR (vendor_id = 6 AND duration_seconds > -60
        AND minute(pickup_datetime) = month(pickup_datetime))
      OR (month(pickup_datetime) = 11 AND day(pickup_datetime) <= 7 AND dayofweek(pickup_datetime) = 0
        AND hour(pickup_datetime) = 1 AND hour(dropoff_datetime) = 1 AND duration_seconds > -3600)
  R004:
    name: distance_not_negative
    reject_when: trip_distance < 0
    reason: distance is negative
    tolerance: 0.01
  R005:
    name: fare_not_negative
    reject_when: fare_amount < 0
    reason: fare is negative
    tolerance: 0.10
    real_ride_when: payment_type = 0 AND total_amount >= 0  # a flex fare
  R006:
    name: total_not_negative
    reject_when: total_amount < 0
    reason: total is negative
    tolerance: 0.10
  R007:
    name: passenger_count_in_range
    reject_when: passenger_count NOT BETWEEN 0 AND 9
    reason: passenger count is outside 0-9
    tolerance: 0.01
  R008:
    name: duration_within_12_hours
    reject_when: duration_seconds > 43200
    reason: dropoff is over 12 hours after pickup
    tolerance: 0.01
    real_ride_when: duration_seconds <= 86400 AND total_amount >= 0  # a meter left running
  R009:
    name: total_covers_fare
    reject_when: total_amount < fare_amount
    reason: total is less than fare
    tolerance: 0.10
  R010:
    name: pickup_zone_in_range
    reject_when: pickup_location_id NOT BETWEEN 1 AND 265
    reason: pickup zone is outside 1-265
    tolerance: 0.01
  R011:
    name: dropoff_zone_in_range
    reject_when: dropoff_location_id NOT BETWEEN 1 AND 265
    reason: dropoff zone is outside 1-265
    tolerance: 0.01

# A flagged trip stays in core, with the code in `quality_flags`. The marts leave out the measures
# that the flag `spoils`, and its check warns when its share of a month's rows is above `tolerance`.
flags:
  Q001:
    name: distance_within_200_miles
    flag_when: trip_distance > 200
    reason: distance is over 200 miles
    spoils: [distance]
    tolerance: 0.002
  Q002:
    name: speed_possible
    flag_when: >-
      duration_seconds > 0 AND trip_distance > duration_seconds * 100 / 3600
      AND NOT (vendor_id IS NOT DISTINCT FROM 6 AND minute(pickup_datetime) = month(pickup_datetime))
    reason: speed is over 100 miles an hour
    spoils: [distance, duration]
    note: One of the two is wrong, and nothing says which. Trips with false minutes are left to Q005.
  Q003:
    name: total_within_2000_dollars
    flag_when: total_amount > 2000
    reason: total is over $2,000
    spoils: [revenue, tips]
    tolerance: 0.0001
  Q004:
    name: pickup_near_its_month
    flag_when: >-
      pickup_datetime < batch_month - INTERVAL 1 MONTH
      OR pickup_datetime >= batch_month + INTERVAL 2 MONTH
    reason: pickup is over a month away from the month of its file
    spoils: [date]
    tolerance: 0.001
  Q005:
    name: minutes_are_real
    flag_when: >-
      vendor_id = 6 AND minute(pickup_datetime) = month(pickup_datetime)
      AND minute(dropoff_datetime) = month(dropoff_datetime)
    reason: vendor 6 wrote the month in place of the minutes
    spoils: [duration]
    tolerance: 0.001
    note: The day and the hour are sound.

# The tolerance for rows with an unreadable value (T001) or a malformed line (T002).
unreadable_tolerance: 0.01

# A file stays out of core when it has no valid row, or at least `min_rows` rows with more than
# this share rejected.
gate: {max_rejected_share: 0.25, min_rows: 1000}

# A change to a loaded month is held when it removes more than this share of the trips, or moves
# revenue by more than this share through changed trips. It takes at least `min_trips` such trips.
change_limits: {max_removed_share: 0.10, max_revenue_share: 0.10, min_trips: 20}
