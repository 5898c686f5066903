name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  DAGSTER_DISABLE_TELEMETRY: "1"

jobs:
  sqlserver:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        version: ["2019", "2022"]
    env:
      COMPOSE_FILE: compose.sqlserver.yaml
      SQLSERVER_VERSION: ${{ matrix.version }}
      SQLSERVER_PASSWORD: Throwaway-${{ github.run_id }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade's tests run the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Microsoft's ODBC driver
        run: |
          curl -fsSLO https://packages.microsoft.com/config/ubuntu/24.04/packages-microsoft-prod.deb
          sudo dpkg --force-confnew -i packages-microsoft-prod.deb
          sudo apt-get update
          sudo ACCEPT_EULA=Y apt-get install -y msodbcsql18 redis-server
      - run: docker compose up --detach --wait sqlserver
      - run: make lint
      - name: Test on both warehouses, the columnstore and Celery included
        run: |
          export TAXI_TEST_CONNECTION_STRING="Server=127.0.0.1,1433;User Id=sa;Password=$SQLSERVER_PASSWORD;TrustServerCertificate=True"
          TAXI_TEST_BROWSER=$(command -v google-chrome) make test-all

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        file: [compose.yaml, compose.sqlserver.yaml]
    env:
      COMPOSE_FILE: ${{ matrix.file }}
      LAKEHOUSE_PASSWORD: throwaway${{ github.run_id }}
      SQLSERVER_PASSWORD: Throwaway-${{ github.run_id }}
    steps:
      - uses: actions/checkout@v4
      - run: echo TAXIPIPELINE_API_BASE_URL=/data/demo/synthetic-tlc/trip-data > .env
      - run: docker compose up --build --detach --wait
      - run: test "$(docker compose exec -T code id -u)" != 0
      - if: matrix.file == 'compose.sqlserver.yaml'
        run: docker compose exec -T code taxi db init --columnstore
      - name: Load a synthetic month, through the daemon
        run: |
          docker compose exec -T code taxi demo
          docker compose exec -T code dagster job launch --job load_yellow --tags '{"dagster/partition": "2024-01"}'
          for _ in $(seq 60); do
            docker compose exec -T code taxi sql --format csv "SELECT COUNT(*) FROM mart.YellowTripDailyZone" | grep -q '^[1-9]' && break
            sleep 5
          done
          docker compose exec -T code taxi verify | grep 'Months verified: 1. Problems: 0.'
      - if: failure()
        run: docker compose logs

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade's tests run the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint requirements.lock --editable ".[kafka,s3,test]"
      # pytest's usual folders are so deep that the files in them would pass MAX_PATH.
      - run: python -m pytest --numprocesses auto --basetemp C:\t
      - run: taxi demo
