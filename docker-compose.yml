# The whole deployment. `make up` writes the secrets to .env and starts it; docs/deployment.md is its manual.
name: rag-ingest

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-check: &check
  interval: 15s
  timeout: 20s
  retries: 5
  start_period: 3m

x-dagster-home: &dagster-home
  DAGSTER_HOME: /opt/deploy/instances/${COMPOSE_PROFILES:-docker}
  RAG_DAGSTER_HOME: /opt/deploy/instances/${COMPOSE_PROFILES:-docker}

x-product: &product
  <<: *service
  image: rag-ingest:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - deploy/services.env
    - {path: deploy/.env, required: false}
  environment: *dagster-home
  volumes:
    - models:/var/lib/rag/models
    - logs:/var/lib/rag/home/logs
  depends_on:
    prepare: {condition: service_completed_successfully}
    milvus: {condition: service_healthy}
    neo4j: {condition: service_healthy}

# The daemon starts and watches the runs' containers, and the UI stops them.
x-launching: &launching
  <<: *product
  group_add: ["${DOCKER_GID:?run make up}"]
  volumes:
    - /var/run/docker.sock:/var/run/docker.sock
  depends_on:
    code: {condition: service_healthy}

services:
  nats:
    <<: *service
    image: nats:2.11.9-alpine
    command: [nats-server, --config, /etc/nats/rag.conf, --addr, 0.0.0.0, --port, "4222", --http_port, "8222"]
    environment:
      NATS_PASSWORD: ${NATS_PASSWORD:?run make up}
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./deploy/nats.conf:/etc/nats/rag.conf:ro
      - nats:/data
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  minio:
    <<: *service
    # MinIO has withdrawn its images from Docker Hub. This is the copy that Milvus's makers keep.
    image: ${MINIO_IMAGE:-milvusdb/minio:RELEASE.2024-12-18T13-15-44Z}
    command: [minio, server, /data, --address, "0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER: rag
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?run make up}
      MC_HOST_local: http://127.0.0.1:9000
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
      MINIO_NOTIFY_NATS_ENABLE_RAG: "on"
      MINIO_NOTIFY_NATS_ADDRESS_RAG: nats:4222
      MINIO_NOTIFY_NATS_SUBJECT_RAG: file.notification
      MINIO_NOTIFY_NATS_USERNAME_RAG: rag
      MINIO_NOTIFY_NATS_PASSWORD_RAG: ${NATS_PASSWORD:?run make up}
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]
    depends_on:
      nats: {condition: service_healthy}
    healthcheck:
      <<: *check
      # MinIO's images have not always had curl. Milvus's makers check this one with mc.
      test: [CMD, mc, ready, local]

  etcd:
    <<: *service
    image: milvusdb/etcd:3.5.25-r1
    # A new volume at a path that the image lacks belongs to root.
    user: "0"
    entrypoint: [etcd]
    command:
      - --data-dir=/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-mode=revision
      - --auto-compaction-retention=1000
      - --quota-backend-bytes=4294967296
      - --snapshot-count=50000
    # It has no password, so only Milvus may reach it.
    networks: [milvus]
    volumes: ["etcd:/etcd"]
    healthcheck:
      <<: *check
      test: [CMD, etcdctl, endpoint, health]

  milvus:
    <<: *service
    image: milvusdb/milvus:v2.6.18
    command: [milvus, run, standalone]
    # Docker makes the volume root's. Newer images run as another user, who could not write to it.
    user: root
    security_opt: ["seccomp:unconfined"]
    environment:
      ETCD_ENDPOINTS: etcd:2379
      MQ_TYPE: woodpecker
      MINIO_ADDRESS: minio:9000
      MINIO_BUCKET_NAME: milvus
      MINIO_ACCESS_KEY_ID: rag
      MINIO_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?run make up}
      COMMON_SECURITY_AUTHORIZATIONENABLED: "true"
      COMMON_SECURITY_DEFAULTROOTPASSWORD: ${MILVUS_PASSWORD:?run make up}
    networks: [default, milvus]
    ports: ["127.0.0.1:19530:19530"]
    volumes: ["milvus:/var/lib/milvus"]
    depends_on:
      etcd: {condition: service_healthy}
      minio: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:9091/healthz"]

  neo4j:
    <<: *service
    image: neo4j:5.26.28-community
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?run make up}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_server_bolt_telemetry_enabled: "false"
    ports: ["127.0.0.1:7687:7687"]
    volumes: ["neo4j:/data"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:7474"]

  postgres:
    <<: *service
    image: postgres:17.6-bookworm
    # Each run holds a few connections to the ledger, and a few to Dagster's storage.
    command: [postgres, -c, max_connections=300]
    shm_size: 256m
    environment:
      POSTGRES_USER: rag
      POSTGRES_DB: rag
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      # By TCP, since the server that sets up a new volume listens on a socket only.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, rag]

  prepare:
    <<: *product
    build: .
    pull_policy: build
    restart: "no"
    command: [python, prepare.py]
    # Not deploy/.env, which may name servers that are not ours to change.
    env_file: [deploy/services.env]
    depends_on:
      nats: {condition: service_healthy}
      minio: {condition: service_healthy}
      postgres: {condition: service_healthy}

  code:
    <<: *product
    command: [dagster, api, grpc, --host, 0.0.0.0, --port, "4000", --module-name, rag_ingest_dagster.definitions]
    healthcheck:
      <<: *check
      interval: 30s
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]

  daemon:
    <<: *launching
    command: [python, -m, rag_ingest_dagster.orchestration.daemon, run, --workspace, workspace.yaml, --log-level, warning]
    healthcheck:
      <<: *check
      interval: 60s
      test: [CMD, dagster-daemon, liveness-check]

  webserver:
    <<: *launching
    command: [dagster-webserver, --host, 0.0.0.0, --port, "3000", --workspace, workspace.yaml]
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:3000/server_info')"]

  api:
    <<: *product
    command: [rag-ingest, serve]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]

  redis:
    <<: *service
    profiles: [celery]
    image: redis:7.4.6-alpine
    command:
      [redis-server, --bind, 0.0.0.0, --port, "6379", --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?run make up}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make up}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  worker:
    <<: *product
    profiles: [celery]
    # A process for each run, and no run is reserved while the worker is full.
    command:
      - celery
      - --app=dagster_celery.app
      - worker
      - --concurrency=${RUNS_PER_WORKER:-3}
      - --max-tasks-per-child=1
      - --disable-prefetch
    stop_grace_period: 1m
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      code: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *check
      interval: 60s
      test: [CMD-SHELL, "celery inspect ping --timeout 10 --destination celery@$$(hostname)"]

# deploy/instances/docker/dagster.yaml gives the runs' containers the network and two of the volumes by these names.
networks:
  default: {name: rag-ingest}
  milvus: {internal: true}

volumes:
  models: {name: rag-ingest-models}
  logs: {name: rag-ingest-logs}
  nats:
  minio:
  etcd:
  milvus:
  neo4j:
  postgres:
  redis:
