{# A run replaces one month. The hook also clears a month that has lost all its trips. #}
{{ config(
    materialized="incremental",
    incremental_strategy="append",
    pre_hook="{% if is_incremental() %} DELETE FROM {{ this }} WHERE source_month = '{{ var('month') }}' {% endif %}",
) }}

SELECT source_month, operator, pickup_borough, count(*) AS trips, sum(revenue) AS revenue
FROM {{ source("taxi", "AllTrips") }}
WHERE source_month = '{{ var("month", "") }}'
GROUP BY ALL
