-- Last, since this is what lets each fleet's loads go on.
{% for fleet, fingerprint in fleets.items() %}
IF NOT EXISTS (SELECT 1 FROM ops.Deployment WHERE name = '{{ fleet }}' AND value = '{{ fingerprint }}')
BEGIN
    DELETE FROM ops.Deployment WHERE name = '{{ fleet }}';
    INSERT INTO ops.Deployment (name, value) VALUES ('{{ fleet }}', '{{ fingerprint }}');
END;
{% endfor %}
