# Both flows, on a work pool of your own Prefect server. See docs/prefect.md.
#
#   prefect worker start --pool recsys --type process
#   RECSYS_CONFIG=nightly.toml prefect deploy --all --prefect-file deployments/prefect.yaml
name: recsys

build:
  - flows.deploying.read_settings:
      id: config
      config: "{{ $RECSYS_CONFIG }}"

# The worker has the package installed, so there is no code to fetch.
pull: []

definitions:
  shared: &shared
    parameters:
      settings: "{{ config.settings }}"
    # Runs that were missed, or that fall due during a long one, do not pile up.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: recsys
      job_variables:
        env:
          DO_NOT_TRACK: "1"

deployments:
  - <<: *shared
    name: nightly
    entrypoint: flows.pipeline.pipeline
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC

  - <<: *shared
    name: hourly
    entrypoint: flows.refresh.refresh
    schedules:
      - cron: "30 6-23 * * *"
        timezone: UTC
