# landaudit with a Prefect server on PostgreSQL. Both ports are published on the host's loopback only.
#   export LANDAUDIT_PROJECT=/srv/nldas POSTGRES_PASSWORD=... PREFECT_LOGIN=user:... DASHBOARD_LOGIN=user:...
#   docker compose -f deploy/compose.yaml up --build --detach
# POSTGRES_PASSWORD goes into an address, so keep it to letters and digits. User 1000 must own the project folder.
name: landaudit

x-landaudit: &landaudit
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect:
    <<: *landaudit
    entrypoint: [prefect]
    command: [server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN:?}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/landaudit/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      retries: 30

  landaudit:
    <<: *landaudit
    command: [serve, --host, 0.0.0.0]
    stop_grace_period: 1m
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_LOGIN:?}
      LANDAUDIT_DASHBOARD_LOGIN: ${DASHBOARD_LOGIN:?}
      # Passed on from the host. List the project's others too: ARM_*, AWS_*, and any that [alerts] names.
      EARTHDATA_TOKEN:
    volumes:
      - ${LANDAUDIT_PROJECT:?}:/project
    ports:
      - 127.0.0.1:8501:8501
    depends_on:
      prefect: {condition: service_healthy}

volumes:
  postgres:
