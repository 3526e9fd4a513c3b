# Airflow with dq-core on one machine. `make compose` writes .env and starts it; docs/deployment.md has the rest.

x-airflow-environment: &airflow-environment
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/dags
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
  # Within its container. On the machine, the port is published on loopback alone.
  AIRFLOW__API__HOST: 0.0.0.0
  AIRFLOW__API__PORT: "8080"
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run make .env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${METADATA_PASSWORD:?run make .env}@postgres:5432/airflow
  AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL: "30"
  AIRFLOW__DQ_CORE__HISTORY_CONN_ID: dq_history
  AIRFLOW_CONN_DQ_HISTORY: postgres://dq_history:${HISTORY_PASSWORD:?run make .env}@postgres:5432/dq_history
  AIRFLOW_CONN_SHOP: dq-mysql://dq_reader:${MYSQL_READER_PASSWORD:?run make .env}@mysql:3306/shop
  AIRFLOW_CONN_DEMO: '{"conn_type": "duckdb", "host": "/opt/airflow/demo.duckdb"}'

x-airflow: &airflow
  # Each service builds, and the layers are shared. One image name for all would have Compose look for it in a registry.
  build: .
  init: true
  environment: *airflow-environment
  volumes:
    - ./dags:/opt/dags:ro
    # All read the tasks' logs from here, so none needs a log server.
    - airflow:/opt/airflow

x-component: &component
  <<: *airflow
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

x-healthcheck: &healthcheck
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 2m

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
      METADATA_PASSWORD: ${METADATA_PASSWORD:?run make .env}
      HISTORY_PASSWORD: ${HISTORY_PASSWORD:?run make .env}
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    volumes:
      - ./docker/postgres-init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *healthcheck
      # Over TCP, here and for MySQL: while the scripts run, the server answers on its socket alone.
      test: [CMD, pg_isready, --quiet, --username=postgres, --host=127.0.0.1, --port=5432]

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_ROOT_PASSWORD:?run make .env}
      MYSQL_ROOT_HOST: localhost
      MYSQL_DATABASE: shop
      MYSQL_USER: dq_reader
      MYSQL_PASSWORD: ${MYSQL_READER_PASSWORD:?run make .env}
    ports: ["127.0.0.1:${MYSQL_PORT:-13306}:3306"]
    volumes:
      - ./docker/mysql-init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - mysql:/var/lib/mysql
    healthcheck:
      <<: *healthcheck
      test:
        - CMD-SHELL
        - MYSQL_PWD="$$MYSQL_PASSWORD" mysql --host=127.0.0.1 --port=3306 --user=dq_reader -e 'SELECT 1 FROM shop.orders LIMIT 1'

  init:
    <<: *airflow
    command: [sh, /opt/dq/airflow-init.sh]
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make .env}
    depends_on:
      postgres: {condition: service_healthy}
      mysql: {condition: service_healthy}

  api-server:
    <<: *component
    command: [airflow, api-server]
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *component
    command: [airflow, scheduler, --skip-serve-logs]
    # Its tasks report to the API server.
    depends_on:
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *component
    command: [airflow, dag-processor]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  triggerer:
    <<: *component
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

volumes:
  airflow:
  mysql:
  postgres:
