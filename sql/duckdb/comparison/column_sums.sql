{# A digest of each column over one side of the changed trips. Where the two sides' agree, so do the values.
   DuckDB XORs the last argument into a hash, so without the second hash two equal edits would cancel. #}
SELECT {% for name in columns %}bit_xor(hash(hash(changed.old_id, trips.{{ name | id }}))), {% endfor %}
FROM {{ side }}_trips AS trips JOIN changed ON trips.trip_id = changed.{{ side }}_id
