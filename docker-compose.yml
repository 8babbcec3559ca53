# `docker compose up` gives a server on http://127.0.0.1:8470, with Postgres, a worker and example pipelines.
# `docker compose --profile cluster up` adds two more nodes, on the ports 8471 and 8472.
name: weir

services:
  weir: &node
    build: .
    # With the same host name, a new container takes the old one's runs back without waiting for its lease.
    # Other nodes reach it by this name, so each needs its own.
    hostname: weir
    environment:
      WEIR_DATABASE: postgres://weir:weir@postgres/weir
      WEIR_PIPELINES: /usr/share/weir/pipelines
      WEIR_LISTEN: 0.0.0.0:8470
      # There is no token, so the port must stay published on 127.0.0.1 alone.
      WEIR_OPEN: "true"
      WEIR_HOSTS: weir,weir-2,weir-3
      # Needed only to store secrets: 64 hex digits.
      WEIR_SECRET_KEY: ${WEIR_SECRET_KEY:-}
    ports:
      - 127.0.0.1:8470:8470
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

  weir-2:
    <<: *node
    profiles: [cluster]
    hostname: weir-2
    ports:
      - 127.0.0.1:8471:8470

  weir-3:
    <<: *node
    profiles: [cluster]
    hostname: weir-3
    ports:
      - 127.0.0.1:8472:8470

  worker:
    build: .
    entrypoint: [echo_worker]
    # Through this node it serves the runs of all. Name the others too, and it moves when this one stops.
    command: ["http://weir:8470"]
    # The image's check is the server's. A worker opens no port.
    healthcheck:
      disable: true
    depends_on:
      weir:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: weir
      POSTGRES_DB: weir
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the temporary server of the first start answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, weir]
      interval: 2s
      timeout: 3s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
