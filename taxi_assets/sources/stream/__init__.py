"""The stream source: JSON events from a Kafka topic."""
