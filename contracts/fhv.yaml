# For-hire vehicle trips. What is not said here is as in yellow.yaml.
title: For-hire vehicle
first_month: "2015-01"
# High-volume trips got files of their own in 2019-02.
reported_as:
  {FHV - Black Car: null, FHV - Livery: null, FHV - Lux Limo: null, FHV - High Volume: "2019-01"}
entity: fhv_trips
bronze_target: bronze.mobility.fhv_trips

borrow:
  from: yellow
  columns: [pickup_datetime, dropoff_datetime, pickup_location_id, dropoff_location_id]
  # Not R002: the first years have no dropoff.
  rules: [R001, R003, R008, R010, R011]
  # These files have no distances and no amounts.
  flags: [Q004]

columns:
  pickup_datetime: {aliases: [Pickup_date]}
  dropoff_datetime: {aliases: []}
  pickup_location_id: {aliases: [PULocationID, locationID]}
  dispatching_base_num:
    type: TEXT
    description: TLC licence number of the base that dispatched the trip
    aliases: [dispatchBaseNum]
    filled_from: dispatching_base_number
  dispatching_base_number:
    type: TEXT
    description: The same, in the CSVs of 2018, which have both columns and fill this one
    in_core: false
  sr_flag:
    type: SMALLINT
    description: Set for a shared ride
    words: {"Y": 1, "YES": 1, "TRUE": 1, "N": null, "NO": null, "FALSE": null}
  affiliated_base_number:
    type: TEXT
    description: The base that the vehicle belongs to
    aliases: [Affiliated_base_num]

required_columns: [dispatching_base_num, pickup_datetime]
required_any_of: []

# No key: a base can send two cars in the same minute, and a row says little more than that.
primary_key: []
primary_key_when_present: []
reversals: null

roles:
  pickup: pickup_datetime
  dropoff: dropoff_datetime
  vendor: dispatching_base_num
  pickup_zone: pickup_location_id
  dropoff_zone: dropoff_location_id

rules:
  R003:
    reject_when: dropoff_datetime <= pickup_datetime AND YEAR(dropoff_datetime) >= 2000
    note: A dropoff before 2000 is taken for a placeholder, and kept as written.
    real_ride_when: >-
      (month(pickup_datetime) = 11 AND day(pickup_datetime) <= 7 AND dayofweek(pickup_datetime) = 0
        AND hour(pickup_datetime) = 1 AND hour(dropoff_datetime) = 1 AND duration_seconds > -3600)
