load_from:
  - python_module:
      module_name: taxi_assets.definitions
      location_name: taxi_assets
