# The league with its roles apart. Copy env.example to .env first; docs/operations.md has the steps.
name: skill-league

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local
    options: { max-size: 20m, max-file: "5" }

x-image: &image
  <<: *service
  image: skill-league
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # Requests get 10 s to end, and then the last commit 5 s.
  stop_grace_period: 30s

x-league: &league
  <<: *image
  env_file: .env
  environment:
    LEAGUE_DATABASE_URL: postgresql://league:${POSTGRES_PASSWORD:?Set it in .env}@postgres/league
    LEAGUE_REDIS_URL: redis://redis
    LEAGUE_PUBLIC_URL: https://${DOMAIN:?Set it in .env}
    # Only the proxy is trusted to report a caller's address.
    LEAGUE_TRUSTED_PROXIES: &proxy-address 172.29.86.2
    # The jobs worker writes there, and the API processes raise the alarm if it stops.
    LEAGUE_BACKUP_DIR: /backups
  # The first holds the secret, which every process must share. The second is for LEAGUE_RULEBOOK.
  volumes: ["league:/data", "./rulebooks:/rulebooks:ro"]
  networks: [default, store]
  ulimits:
    nofile: 65536
  # Not /readyz: a standby is never ready, and a venue's outage does not make a process unhealthy.
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
    interval: 10s
    timeout: 5s
    start_period: 5m
  # The first engine makes the secret and upgrades the store.
  depends_on:
    engine-1: { condition: service_healthy }

x-api: &api
  <<: *league
  command: [league, serve, --role, api, --host, 0.0.0.0, --port, "8000", --data-dir, /data]

x-engine: &engine
  <<: *league
  command: [league, serve, --role, engine, --host, 0.0.0.0, --port, "8000", --data-dir, /data]

services:
  postgres:
    <<: *service
    image: postgres:17
    # The last two keep statements and the values in them out of its log.
    command: [postgres, -c, max_connections=200, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: league
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, league]
      interval: 5s
      start_period: 1m

  redis:
    <<: *service
    image: redis:7
    # Nothing in it needs to survive.
    command: [redis-server, --save, "", --appendonly, "no"]
    networks: [store]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  # The engine that holds the lock in PostgreSQL trades, and the other stands by.
  engine-1:
    <<: *engine
    build: { context: .., dockerfile: deploy/Dockerfile }
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
  engine-2: *engine

  api-1: *api
  api-2: *api

  jobs:
    <<: *league
    command: [league, serve, --role, jobs, --host, 0.0.0.0, --port, "8000", --data-dir, /data]
    volumes: &with-backups ["league:/data", "./rulebooks:/rulebooks:ro", "./backups:/backups"]

  proxy:
    <<: *service
    image: caddy:2
    environment:
      DOMAIN: ${DOMAIN:?Set it in .env}
      UPSTREAMS: api-1:8000 api-2:8000
    # IPv4 alone: Docker would pass IPv6 callers on under one address of its own, and they would share its limits.
    ports: ["0.0.0.0:80:80", "0.0.0.0:443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    networks:
      default: { ipv4_address: *proxy-address }
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "443"]
      interval: 10s
    depends_on:
      api-1: { condition: service_healthy }
      api-2: { condition: service_healthy }

  # The house agents use only the public API, so they get neither the database nor the league's secret.
  house:
    <<: *image
    profiles: [house]
    command: [league-house, run, --url, "http://api-1:8000", --roster, /etc/roster.toml, --state-dir, /data]
    env_file: [{ path: house.env, required: false }]
    environment:
      # The default is an invalid code. With no code they would join as ordinary agents, and never be tagged as house agents.
      LEAGUE_INVITE: ${HOUSE_INVITE:-missing}
    volumes: ["${HOUSE_ROSTER:-../agents_house/roster.example.toml}:/etc/roster.toml:ro", "house:/data"]
    depends_on:
      api-1: { condition: service_healthy }

  # docker compose run --rm admin COMMAND
  admin:
    <<: *league
    profiles: [admin]
    restart: "no"
    entrypoint: [league, admin, --data-dir, /data]
    command: [--help]
    volumes: *with-backups
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }

networks:
  default:
    ipam:
      # The proxy's fixed address lies outside the range that Docker assigns to other containers.
      config: [{ subnet: 172.29.86.0/24, ip_range: 172.29.86.128/25 }]
  store:
    internal: true

volumes:
  certificates:
  house:
  league:
  postgres:
