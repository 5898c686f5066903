# An example source: yellow trips as JSON events on a Kafka topic, plain or from Debezium.
# Copy it into TAXIPIPELINE_CONTRACTS_DIR, set KAFKA_BROKERS to HOST:PORT,
# then: taxi load --source dispatch_events
source_type: stream
fleet: yellow
source_system: dispatch

brokers_env: KAFKA_BROKERS
topic: rides
# For brokers that need a login:
# options: {security.protocol: SASL_SSL, sasl.mechanism: PLAIN, sasl.username: taxi}
# options_env: {sasl.password: KAFKA_PASSWORD}
