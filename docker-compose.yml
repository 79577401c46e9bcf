# Two replicas behind nginx, on PostgreSQL. It needs two secrets, which it reads from .env:
#
#   printf 'POSTGRES_PASSWORD=%s\nMANYARMS_ADMIN_KEY=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env
#   docker compose up --detach --wait

name: manyarms

x-replica: &replica
  build: .
  restart: unless-stopped
  environment:
    MANYARMS_DATABASE_URL: postgresql://manyarms@database/manyarms
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a password in .env, as the top of docker-compose.yml shows}
    MANYARMS_ADMIN_KEY: ${MANYARMS_ADMIN_KEY:?Put a key in .env, as the top of docker-compose.yml shows}
    MANYARMS_RETENTION_DAYS: ${MANYARMS_RETENTION_DAYS:-}
    MANYARMS_WEBHOOK_URL: ${MANYARMS_WEBHOOK_URL:-}
    MANYARMS_WEBHOOK_SECRET: ${MANYARMS_WEBHOOK_SECRET:-}
    MANYARMS_DRAIN_SECONDS: 2
  stop_grace_period: 25s
  # Clicks that the database could not take before a stop wait here.
  volumes:
    - clicks:/data
  depends_on:
    database:
      condition: service_healthy

services:
  proxy:
    image: nginx:1.28-alpine
    user: nginx
    restart: unless-stopped
    ports:
      - ${MANYARMS_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      - replica-1
      - replica-2

  replica-1: *replica
  replica-2: *replica

  database:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: manyarms
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a password in .env, as the top of docker-compose.yml shows}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first, temporary server listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, manyarms]
      interval: 2s
      start_period: 60s

volumes:
  clicks:
  database:
