type: taxi_assets.TaxiComponent

attributes:
  fleets: [yellow, green]
  key_prefix: nyc
