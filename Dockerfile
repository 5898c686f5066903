# One image for the code server, the webserver, the daemon and the `taxi` command.
# See docs/reference/deployment.md.
FROM python:3.11-slim-bookworm

# What Microsoft's ODBC driver links to.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends unixodbc libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=postgres,sqlserver,kafka,s3,azure,gcs
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/requirements.lock "/source[$EXTRAS]" \
        dagster-postgres dagster-k8s

# The sqlserver extra brings ODBC Driver 18. This makes it known to pyodbc.
RUN case ",$EXTRAS," in *,sqlserver,*) ;; *) exit 0 ;; esac \
    && machine=$(uname -m | sed s/aarch64/arm64/) \
    && driver=$(ls /usr/local/lib/python3.11/site-packages/mssql_python_odbc/libs/linux/debian_ubuntu/"$machine"/lib/libmsodbcsql-*) \
    && printf '[ODBC Driver 18 for SQL Server]\nDriver=%s\n' "$driver" > /etc/odbcinst.ini

RUN useradd --create-home --uid 10001 taxi && install -d -o taxi /data /home/taxi/storage
COPY --chown=taxi deploy/dagster.yaml deploy/workspace.yaml /home/taxi/
USER 10001
WORKDIR /home/taxi
ENV TAXIPIPELINE_DATA_DIR=/data DAGSTER_DISABLE_TELEMETRY=1

CMD ["dagster", "code-server", "start", "--host", "0.0.0.0", "--port", "4000", "--module-name", "taxi_assets.definitions"]
