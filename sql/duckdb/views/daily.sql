{% set rows = views.delta("daily") %}
{% include "daily_zone.sql" %}
