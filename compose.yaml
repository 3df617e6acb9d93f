# The daemon, the UI and the service, on one working folder. docs/containers.md explains it.
name: winnowrec

x-shared: &shared
  build:
    context: .
    args:
      TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}
  user: ${WINNOWREC_USER:-1000:1000}
  volumes:
    - ${WINNOWREC_FOLDER:?Name the working folder}:/shop
  # The credentials of sources and deliveries.
  env_file:
    - path: .env
      required: false
  init: true

x-lasting: &lasting
  <<: *shared
  restart: unless-stopped
  depends_on:
    setup:
      condition: service_completed_successfully

services:
  # First and alone, or the daemon and the UI would race to make Dagster's database.
  setup:
    <<: *shared
    command:
      - sh
      - -ec
      - |
        winnowrec init .
        mkdir -p "$$HOME" "$$DAGSTER_HOME"
        [ -e "$$DAGSTER_HOME/dagster.yaml" ] || cp dagster.yaml "$$DAGSTER_HOME"
        dagster instance migrate

  daemon:
    <<: *lasting
    command: [dagster-daemon, run]
    healthcheck:
      test: [CMD, dagster-daemon, liveness-check]
      interval: 2m
      timeout: 1m

  ui:
    <<: *lasting
    command: [dagster-webserver, --host, 0.0.0.0, --port, "3000"]
    ports:
      - 127.0.0.1:3000:3000 # it has no login

  service:
    <<: *lasting
    environment:
      WINNOWREC_TOKEN: ${WINNOWREC_TOKEN:?Set a secret of 16 or more characters}
    ports:
      - ${WINNOWREC_ADDRESS:-127.0.0.1}:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 8000); c.request("GET", "/health"); exit(c.getresponse().status != 200)
      interval: 30s
      start_period: 1m
