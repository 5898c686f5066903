# High-volume for-hire trips (Uber, Lyft and the like). What is not said here is as in yellow.yaml.
title: High-volume for-hire
first_month: "2019-02"
reported_as: {FHV - High Volume: null}
entity: fhvhv_trips
bronze_target: bronze.mobility.fhvhv_trips

borrow:
  from: yellow
  columns:
    [pickup_datetime, dropoff_datetime, pickup_location_id, dropoff_location_id,
     congestion_surcharge, airport_fee, cbd_congestion_fee]
  rules: [R001, R002, R003, R004, R005, R008, R010, R011]
  flags: [Q001, Q002, Q003, Q004]

columns:
  pickup_datetime: {aliases: []}
  dropoff_datetime: {aliases: []}
  hvfhs_license_num:
    type: TEXT
    description: TLC licence number of the company, such as HV0003
  dispatching_base_num:
    type: TEXT
    description: The base that dispatched the trip
  originating_base_num:
    type: TEXT
    description: The base that took the request
  request_datetime:
    type: DATETIME2(3)
    description: When the rider asked for the trip
  on_scene_datetime:
    type: DATETIME2(3)
    description: When the driver arrived
  trip_miles:
    type: DECIMAL(10,3)
    description: Miles
  trip_time:
    type: INT
    description: Seconds
  base_passenger_fare:
    type: DECIMAL(10,2)
    description: The fare before tolls, tips, taxes and fees, in dollars
  tolls:
    type: DECIMAL(10,2)
    description: Tolls
  bcf:
    type: DECIMAL(10,2)
    description: Black Car Fund contribution
  sales_tax:
    type: DECIMAL(10,2)
    description: New York State sales tax
  tips:
    type: DECIMAL(10,2)
    description: Tips
  driver_pay:
    type: DECIMAL(10,2)
    description: The driver's pay, without tolls or tips
  shared_request_flag:
    <<: &flag
      type: CHAR(1)
      words: {"Y": "Y", "N": "N", "1": "Y", "0": "N", "TRUE": "Y", "FALSE": "N"}
    description: Y when the rider agreed to share
  shared_match_flag:
    <<: *flag
    description: Y when the ride was shared
    aliases: [SR_Flag]
  access_a_ride_flag:
    <<: *flag
    description: Y when the trip was made for the MTA
  wav_request_flag:
    <<: *flag
    description: Y when a wheelchair-accessible vehicle was asked for
  wav_match_flag:
    <<: *flag
    description: Y when the vehicle was wheelchair-accessible

# The key needs the request and the fare: riders who share a car can agree on all the rest.
required_columns:
  [hvfhs_license_num, request_datetime, pickup_datetime, dropoff_datetime, pickup_location_id,
   dropoff_location_id, trip_miles, base_passenger_fare]
required_any_of: []
primary_key:
  [hvfhs_license_num, dispatching_base_num, request_datetime, pickup_datetime, dropoff_datetime,
   pickup_location_id, dropoff_location_id, trip_miles, base_passenger_fare, tips, driver_pay]
primary_key_when_present: []
# The TLC's withdrawn CSVs have none of these. They load without a key, so all their rows are kept.
no_key_without: [request_datetime, trip_miles, base_passenger_fare]
reversals: null

roles:
  pickup: pickup_datetime
  dropoff: dropoff_datetime
  vendor: hvfhs_license_num
  license: hvfhs_license_num
  pickup_zone: pickup_location_id
  dropoff_zone: dropoff_location_id
  fare: base_passenger_fare
  distance: trip_miles
  tips: tips
  revenue:
    [base_passenger_fare, tolls, bcf, sales_tax, congestion_surcharge, airport_fee,
     cbd_congestion_fee, tips]

rules:
  R003:
    note: The hour that repeats each November puts some dropoffs first.
    real_ride_when: >-
      (month(pickup_datetime) = 11 AND day(pickup_datetime) <= 7 AND dayofweek(pickup_datetime) = 0
        AND hour(pickup_datetime) = 1 AND hour(dropoff_datetime) = 1 AND duration_seconds > -3600)
  R004: {reject_when: trip_miles < 0}
  R005: {reject_when: base_passenger_fare < 0}

flags:
  Q001: {flag_when: trip_miles > 200}
  Q002:
    flag_when: duration_seconds > 0 AND trip_miles > duration_seconds * 100 / 3600
    note: One of the two is wrong, and nothing says which.
  Q003:
    flag_when: >-
      base_passenger_fare + coalesce(tolls, 0) + coalesce(bcf, 0) + coalesce(sales_tax, 0)
      + coalesce(congestion_surcharge, 0) + coalesce(airport_fee, 0)
      + coalesce(cbd_congestion_fee, 0) + coalesce(tips, 0) > 2000
