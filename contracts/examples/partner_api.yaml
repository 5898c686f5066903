# An example source: a partner's REST API, read with dlt (pip install dlt).
# Copy it and partner_api.py into TAXIPIPELINE_CONTRACTS_DIR, set the two variables below,
# then: taxi load --source partner_api
source_type: python
fleet: yellow
source_system: partner

function: partner_api.py:rides
arguments_env: {base_url: PARTNER_URL, token: PARTNER_TOKEN}
primary_key: [id]
