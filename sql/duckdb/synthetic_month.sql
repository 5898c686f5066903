{# Synthetic trips. Every value is a hash of the row's number, so no random state is involved. #}
{% macro chance(name) %}(hash(trip, '{{ name }} {{ month }} {{ seed }}') % 1000000 / 1e6){% endmacro %}
WITH numbered AS (
    {# One row in 80 cancels the one before it, and one in 2,000 repeats it. #}
    SELECT line, line % 80 = 79 AS cancels, line - (cancels OR line % 2000 = 999)::INT AS trip
    FROM range({{ rows }}) AS lines(line)
), drawn AS (
    SELECT
        *,
        day(last_day(DATE '{{ month }}-01')) AS days,
        isodow(DATE '{{ month }}-01') AS weekday,
        trip * days / {{ rows }} AS even,  {# which the sine bends into a weekly rhythm #}

        TIMESTAMP '{{ month }}-01'
            + to_days(floor(if(trip < 3, 0, even + 0.25 * (sin(2 * pi() * (even + weekday) / 7)
                - sin(2 * pi() * weekday / 7)))::DECIMAL(9, 4) % days)::INT)
            + to_seconds(CAST(if(trip < 3, -600, 86399 * sqrt({{ chance("time") }})) AS INT)) AS pickup,
        round(0.3 - 2.6 * ln(1 - {{ chance("miles") }}), 2) AS miles,
        CAST(120 + miles * 190 + 400 * {{ chance("traffic") }} AS INT) AS seconds,
        {{ chance("fault") }} AS fault,
        {{ chance("unknown") }} < 0.05 AS unknown,
        {{ chance("card") }} < 0.78 AS card,
        round(3 + 0.7 * round(miles * 5 + seconds / 120), 2) AS fare,
        round(if(card, fare * 0.2, 0), 2) AS tip,
        if(cancels, -1, 1) AS sign
    FROM numbered
)
SELECT
    if({{ chance("vendor") }} < 0.25, 1, 2) AS VendorID,
    pickup AS tpep_pickup_datetime,
    pickup + to_seconds(CASE WHEN fault < 0.002 THEN 0 WHEN fault < 0.003 THEN 80000 ELSE seconds END)
        AS tpep_dropoff_datetime,
    if(unknown, NULL, 1 + floor(4 * {{ chance("party") }} ** 4))::BIGINT AS passenger_count,
    miles AS trip_distance,
    if(unknown, NULL, 1)::BIGINT AS RatecodeID,
    if(unknown, NULL, 'N') AS store_and_fwd_flag,
    (1 + floor(263 * {{ chance("from") }} ** 2.5 + 3)::INT * 37 % 263)::INT AS PULocationID,
    (1 + floor(263 * {{ chance("to") }} ** 2.5 + 3)::INT * 37 % 263)::INT AS DOLocationID,
    if(unknown, 0, if(card, 1, 2))::BIGINT AS payment_type,
    sign * fare AS fare_amount,
    sign * 1.0::DOUBLE AS extra,
    sign * 0.5::DOUBLE AS mta_tax,
    sign * tip AS tip_amount,
    0::DOUBLE AS tolls_amount,
    sign * 1.0::DOUBLE AS improvement_surcharge,
    sign * round(fare + tip + 5, 2) AS total_amount,
    sign * 2.5::DOUBLE AS congestion_surcharge,
    0::DOUBLE AS Airport_fee
FROM drawn
