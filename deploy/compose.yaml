# hss, two workers, PostgreSQL and Redis on one Docker host. See docs/deployment.md.
name: hss

x-hss: &hss
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  volumes:
    - type: bind
      source: ${DATA_FOLDER:?the data folder, which user 1000 must be able to write}
      target: /data
  environment:
    HSS_CLUSTER_DATABASE_URL: postgresql://hss:${POSTGRES_PASSWORD:?letters and digits}@postgres:5432/hss
    HSS_CLUSTER_BROKER_URL: redis://:${REDIS_PASSWORD:?letters and digits}@redis:6379/0
    HSS_SERVER_HOST: 0.0.0.0
    HSS_SERVER_PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8000}
    HSS_SERVER_ADMIN_TOKEN: ${ADMIN_TOKEN:?at least 16 characters}
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  hss:
    <<: *hss
    # The UI has no sign-in, and listens on its container's loopback. socat passes it to the host's.
    entrypoint: [tini, --, sh, -c]
    command: ["socat TCP-LISTEN:3001,fork,reuseaddr TCP:127.0.0.1:3000 & exec hss up --dagster-port 3000"]
    stop_grace_period: 90s
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:3000:3001
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 60s

  worker:
    <<: *hss
    command: [worker]
    stop_grace_period: 10m
    deploy:
      replicas: 2

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: hss
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hss]
      interval: 5s

  # It need keep nothing: a run whose message is lost is asked for anew.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]

volumes:
  postgres:
