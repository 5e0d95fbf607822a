# PostgreSQL, Temporal with its UI, pawl's workers and its API, on one machine. See docs/operating/deploying.md.
name: pawl

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes:
    - ./deploy/temporal:/deploy:ro

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    # Temporal's pools, and up to 12 connections for each worker and client.
    command: [postgres, -c, max_connections=400]
    shm_size: 256mb
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      PAWL_DB_PASSWORD: ${PAWL_DB_PASSWORD:?set it in .env}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, because the server that runs the first set-up listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 3s
      timeout: 3s
      retries: 40

  temporal-schema:
    <<: *temporal-tools
    command: [/deploy/schema.sh]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/pawl.yaml
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    volumes:
      - ./deploy/temporal/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/pawl.yaml:ro
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '7233']
      interval: 3s
      timeout: 3s
      retries: 60

  temporal-namespace:
    <<: *temporal-tools
    command: [/deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080
    depends_on:
      temporal: { condition: service_healthy }

  worker:
    build: .
    restart: unless-stopped
    init: true
    command: [worker, --grace, 60s, --health-host, 0.0.0.0, --health-port, '8081']
    # For deploy/prometheus/prometheus.yaml. It is open to the stack's network, and not published.
    expose: ['8081']
    # Longer than the grace, so that the worker can record what it had to stop.
    stop_grace_period: 90s
    deploy:
      replicas: ${PAWL_WORKERS:-3}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      PAWL_STORE: postgres://pawl:${PAWL_DB_PASSWORD:?set it in .env}@postgres:5432/pawl
      PAWL_HOME: /var/lib/pawl
      PAWL_CONFIG: /etc/pawl/config.toml
      # These are passed on only if they are set.
      PAWL_LOG_LEVEL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    volumes:
      # Unnamed, so that each replica has its own: it holds the host's identity and workspaces.
      - /var/lib/pawl
      - ./deploy/pawl:/etc/pawl:ro
    # bubblewrap has to make namespaces and mount /proc, which Docker's defaults forbid. It needs no capability.
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, '*', 'http://127.0.0.1:8081/readyz']
      interval: 10s
      timeout: 5s
      start_period: 30s

  api:
    build: .
    restart: unless-stopped
    init: true
    command: [serve, --host, 0.0.0.0, --port, '8780']
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      PAWL_STORE: postgres://pawl:${PAWL_DB_PASSWORD:?set it in .env}@postgres:5432/pawl
      PAWL_API_TOKEN: ${PAWL_API_TOKEN:?set it in .env}
      PAWL_LOG_LEVEL:
    ports:
      - 127.0.0.1:${PAWL_API_PORT:-8780}:8780
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, '*', 'http://127.0.0.1:8780/healthz']
      interval: 10s
      timeout: 5s
      start_period: 30s

volumes:
  postgres:
