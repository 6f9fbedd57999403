# Holdgate on one machine, with Kafka, ClickHouse and scaled roles. See docs/operations.md.
# Secrets come from the shell, or from a .env file beside this one.
name: holdgate

x-log: &log
  HOLDGATE_KAFKA: kafka:9092
  HOLDGATE_MASTER_KEY_FILE: /keys/master.key

x-audit: &audit
  HOLDGATE_CLICKHOUSE: http://holdgate@clickhouse:8123/holdgate
  HOLDGATE_CLICKHOUSE_PASSWORD: &clickhouse-password ${HOLDGATE_CLICKHOUSE_PASSWORD:?choose one}

x-providers: &providers
  HOLDGATE_ANTHROPIC_KEY:
  HOLDGATE_OPENAI_KEY:

x-links: &links
  HOLDGATE_PUBLIC_URL: ${HOLDGATE_PUBLIC_URL:-http://127.0.0.1:8452}

x-holdgate: &holdgate
  image: holdgate:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["keys:/keys:ro"]

x-server: &server
  <<: *holdgate
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    init: {condition: service_completed_successfully}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/readyz' % os.environ['READY_PORT'])
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # With no replica, only the disk makes an acknowledged decision outlive a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 90s

  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: holdgate
      CLICKHOUSE_PASSWORD: *clickhouse-password
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1" # for what `holdgate audit grant-sql` prints
    ulimits: {nofile: 262144}
    volumes: ["clickhouse:/var/lib/clickhouse"]

  # The only service that holds the admin token or may write the master key.
  init:
    <<: *holdgate
    build: {context: ../.., dockerfile: infra/deploy/Dockerfile}
    pull_policy: build
    command: [init]
    environment: *log
    volumes: ["keys:/keys", "admin:/data"]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *server
    command: [serve, worker]
    deploy: {replicas: 2}
    environment:
      <<: [*log, *links]
      HOLDGATE_JUDGE_KEY:
      HOLDGATE_WORKER_PORT: "8453"
      READY_PORT: "8453"

  projector:
    <<: *server
    command: [serve, projector]
    environment:
      <<: [*log, *audit]
      HOLDGATE_WORKER_PORT: "8453"
      READY_PORT: "8453"
    volumes: []

  api:
    <<: *server
    command: [serve, api]
    deploy: {replicas: 2}
    environment:
      <<: [*log, *audit, *links]
      READY_PORT: "8452"

  llmproxy:
    <<: *server
    command: [serve, llmproxy]
    deploy: {replicas: 2}
    environment:
      <<: [*log, *providers]
      HOLDGATE_DRAIN_TIMEOUT: 6m # a hold's default five minutes, and one for the model
      READY_PORT: "8451"
    stop_grace_period: 390s
    ulimits: {nofile: 65536} # each hold is an open socket
    depends_on: # so that they outlast a proxy that is draining
      worker: {condition: service_healthy}
      api: {condition: service_healthy}

  balancer:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8451:8451", "127.0.0.1:8452:8452"]
    ulimits: {nofile: 131072}
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    stop_grace_period: 390s # it stops first, and the last holds pass through it
    depends_on:
      llmproxy: {condition: service_healthy}

  doctor:
    <<: *holdgate
    profiles: [tools]
    command: [doctor]
    environment:
      <<: [*log, *audit, *providers]
      HOLDGATE_JUDGE_KEY:

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment: # it only shows the dashboard, so it has no accounts
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/holdgate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/holdgate.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/holdgate.json:ro

volumes:
  admin:
  clickhouse:
  kafka:
  keys:
  prometheus:
