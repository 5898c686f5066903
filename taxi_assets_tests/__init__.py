import pytest

pytest.register_assert_rewrite(
    "taxi_assets_tests.site",
    "taxi_assets_tests.readers.reading",
    "taxi_assets_tests.faults.harness",
)
