{% set rows, zones = views.delta("daily"), views.shared.zones %}
{% include "daily_zone.sql" %}
