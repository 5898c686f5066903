# An example source: 2023's yellow trips from NYC Open Data's Socrata API.
# Copy it into TAXIPIPELINE_CONTRACTS_DIR, then: taxi load --source nyc_open_data
source_type: api
fleet: yellow
source_system: nyc_open_data

# Each year is a dataset of its own; its page on the portal shows the id.
endpoint: https://data.cityofnewyork.us/resource/4b4i-vvec.csv
app_token_env: SOCRATA_APP_TOKEN
watermark_column: tpep_pickup_datetime
start: 2023-01-01
end: 2023-12-31
window: month
page_size: 50000
