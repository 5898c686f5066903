# Dagster, PostgreSQL for its history, and SQL Server as the warehouse. Ports are on loopback only.
# Choose it with COMPOSE_FILE=compose.sqlserver.yaml. See docs/reference/deployment.md.

x-postgres: &postgres
  POSTGRES_HOST: postgres
  POSTGRES_PORT: "5432"
  POSTGRES_USER: dagster
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-${SQLSERVER_PASSWORD}}
  POSTGRES_DB: dagster

x-taxi: &taxi
  build: .
  init: true
  restart: unless-stopped
  env_file: [{path: .env, required: false}] # any other settings, and cloud credentials
  environment:
    <<: *postgres
    DAGSTER_HOME: /home/taxi
    TAXIPIPELINE_DATA_DIR: /data
    TAXIPIPELINE_CONNECTION_STRING: Server=sqlserver;Database=TaxiAssets;User Id=sa;Password="${SQLSERVER_PASSWORD}";TrustServerCertificate=True
  volumes:
    - data:/data
    - logs:/home/taxi/storage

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

  # Sensors and runs execute here. It creates or upgrades the database when it starts.
  code:
    <<: *taxi
    command:
      - sh
      - -c
      - taxi db init && exec dagster code-server start --host 0.0.0.0 --port 4000 --module-name taxi_assets.definitions
    depends_on:
      postgres: {condition: service_healthy}
      sqlserver: {condition: service_healthy}
    healthcheck:
      test: dagster api grpc-health-check --port 4000
      interval: 30s
      timeout: 20s
      start_period: 10m

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment: *postgres
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username dagster
      interval: 5s
      retries: 30

  sqlserver:
    image: mcr.microsoft.com/mssql/server:${SQLSERVER_VERSION:-2019}-latest
    restart: unless-stopped
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_PID: ${SQLSERVER_EDITION:-Developer}
      MSSQL_SA_PASSWORD: ${SQLSERVER_PASSWORD:?choose a password for sa}
    volumes: [sqlserver:/var/opt/mssql]
    ports: [127.0.0.1:1433:1433]
    healthcheck:
      test:
        - CMD-SHELL
        - /opt/mssql-tools18/bin/sqlcmd -C -b -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"
      interval: 5s
      retries: 30

volumes:
  data:
  logs:
  postgres:
  sqlserver:
