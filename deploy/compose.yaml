# A scheduler, workers and the dashboard on one host. docs/clusters.md explains the variables.
# Folders have the same paths inside as outside, so `dfr --scheduler` works from the host too.
name: dfr

x-dfr: &dfr
  image: dfr
  pull_policy: build
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  user: ${DFR_USER:?set it to $$(id -u):$$(id -g)}
  init: true
  cap_drop: [ALL]
  environment:
    DASK_CONFIG: ${DFR_TLS:?set it to the folder that dfr certificates made}/dask.json

x-tls: &tls ${DFR_TLS}:${DFR_TLS}:ro
x-photos: &photos ${DFR_PHOTOS:?set it to the folder of your photos}:${DFR_PHOTOS}:ro
x-run: &run ${DFR_RUN:?set it to the folder of the run}:${DFR_RUN}:ro

services:
  scheduler:
    <<: *dfr
    command: dask scheduler --host scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    ports: ["127.0.0.1:8786:8786"]
    volumes: [*tls]

  worker:
    <<: *dfr
    command: dask worker tls://scheduler:8786 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
    scale: ${DFR_WORKERS:-2}
    restart: on-failure
    depends_on: [scheduler]
    volumes: [*tls, *photos, *run]

  dashboard:
    <<: *dfr
    command: [dfr, dashboard, "${DFR_RUN}", --address, 0.0.0.0, --port, "8501"]
    environment:
      DFR_DASHBOARD_PASSWORD: ${DFR_DASHBOARD_PASSWORD:?choose a password}
    restart: on-failure
    ports: ["127.0.0.1:8501:8501"]
    volumes: [*photos, *run]
