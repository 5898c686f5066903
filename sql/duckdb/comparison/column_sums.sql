{# A digest of each column over one side of the changed trips. Where the two sides' agree, so do the values. #}
SELECT {% for name in columns %}bit_xor(hash(changed.old_id, trips.{{ name | id }})), {% endfor %}
FROM {{ side }}_trips AS trips JOIN changed ON trips.trip_id = changed.{{ side }}_id
