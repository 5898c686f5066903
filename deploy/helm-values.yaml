# Values for Dagster's Helm chart. Replace what begins with "your". See docs/reference/deployment.md.

global:
  serviceAccountName: dagster # one for the code server and the runs, which both use the bucket
  postgresqlSecretName: dagster-postgresql-secret

serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: your-role

# Dagster's history. The ledger is in the database that the secret `taxi` names.
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  postgresqlHost: your-postgres-host
  postgresqlUsername: dagster
  postgresqlDatabase: dagster
  postgresqlScheme: postgresql+psycopg2 # SQLAlchemy would choose psycopg 3, which Dagster cannot use

dagster-user-deployments:
  deployments:
    - name: taxi-assets
      image: {repository: your-registry/taxi-assets, tag: your-tag, pullPolicy: IfNotPresent}
      dagsterApiGrpcArgs: [--module-name, taxi_assets.definitions]
      port: 4000
      # Each run's pod gets the same settings and resources.
      includeConfigInLaunchedRuns: {enabled: true}
      env:
        - {name: TAXIPIPELINE_STORAGE_URL, value: "s3://your-bucket/taxi"}
        - {name: AWS_DEFAULT_REGION, value: your-region}
      envSecrets: [{name: taxi}]
      resources:
        requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 5Gi}
        limits: {memory: 3Gi}

# The dagster.yaml in the project's root explains these.
dagsterDaemon:
  runCoordinator:
    config:
      queuedRunCoordinator:
        maxConcurrentRuns: 5
        tagConcurrencyLimits: [{key: dagster/backfill, limit: 4}]
  runRetries: {enabled: true, maxRetries: 2, retryOnAssetOrOpFailure: false}
  runMonitoring: {enabled: true, startTimeoutSeconds: 300}

retention:
  enabled: true
  sensor:
    purgeAfterDays: {skipped: 7, failure: 30, started: -1, success: -1}

telemetry:
  enabled: false
