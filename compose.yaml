# Dagster and the lakehouse: PostgreSQL for the history and the ledger, and an S3-compatible store
# for the files and tables. Ports are on loopback only. See docs/reference/deployment.md.

x-password: &password ${LAKEHOUSE_PASSWORD:?choose one of letters and digits or, for SQL Server, set COMPOSE_FILE=compose.sqlserver.yaml}

x-postgres: &postgres
  POSTGRES_HOST: postgres
  POSTGRES_PORT: "5432"
  POSTGRES_USER: dagster
  POSTGRES_PASSWORD: *password
  POSTGRES_DB: dagster

x-keys: &keys
  AWS_ACCESS_KEY_ID: taxi
  AWS_SECRET_ACCESS_KEY: *password

x-taxi: &taxi
  build: .
  init: true
  restart: unless-stopped
  env_file: [{path: .env, required: false}] # any other settings
  environment:
    <<: [*postgres, *keys]
    DAGSTER_HOME: /home/taxi
    TAXIPIPELINE_DATA_DIR: /data # only scratch space, so it needs no volume
    TAXIPIPELINE_CONNECTION_STRING: postgresql://taxi:${LAKEHOUSE_PASSWORD:-}@postgres/taxi
    TAXIPIPELINE_STORAGE_URL: s3://taxi/lakehouse
    AWS_ENDPOINT_URL: http://storage:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes: [logs:/home/taxi/storage]

services:
  webserver:
    <<: *taxi
    command: dagster-webserver --host 0.0.0.0 --port 3000
    ports: [127.0.0.1:3000:3000]
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]
      interval: 10s
      start_period: 60s

  daemon:
    <<: *taxi
    command: dagster-daemon run
    depends_on:
      webserver: {condition: service_healthy} # which sets up Dagster's tables

  # Sensors and runs execute here. It creates or upgrades the ledger when it starts.
  code:
    <<: *taxi
    command:
      - sh
      - -c
      - taxi db init && exec dagster code-server start --host 0.0.0.0 --port 4000 --module-name taxi_assets.definitions
    depends_on:
      postgres: {condition: service_healthy}
      storage: {condition: service_healthy}
    healthcheck:
      test: dagster api grpc-health-check --port 4000
      interval: 30s
      timeout: 20s
      start_period: 10m

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment: *postgres
    configs: [{source: ledger, target: /docker-entrypoint-initdb.d/ledger.sql}]
    volumes: [databases:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username dagster
      interval: 5s
      retries: 30

  # Any other store must also honour If-None-Match, by which Delta commits.
  storage:
    image: chrislusf/seaweedfs:4.44
    restart: unless-stopped
    # It knows itself by -ip, and a container's own address changes.
    command: mini -bucket=taxi -ip=127.0.0.1 -ip.bind=0.0.0.0 -master.telemetry=false -webdav=false -admin.ui=false
    environment: *keys
    volumes: [objects:/data]
    ports: [127.0.0.1:8333:8333]
    healthcheck:
      # The bucket is made only after the store has begun to answer.
      test: curl --fail --silent http://127.0.0.1:8333/healthz && curl --fail --silent --output /dev/null http://127.0.0.1:8888/buckets/taxi/
      interval: 5s
      retries: 30

configs:
  ledger:
    content: |
      CREATE ROLE taxi LOGIN PASSWORD '${LAKEHOUSE_PASSWORD:-}';
      CREATE DATABASE taxi OWNER taxi;

# The first two are not those of compose.sqlserver.yaml, so that neither meets the other's data.
volumes:
  databases:
  objects:
  logs:
