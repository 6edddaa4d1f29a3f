# Deployments for a team's own Prefect server and workers, in place of `landaudit serve`.
#   export LANDAUDIT_PROJECT=/data/nldas LANDAUDIT_POOL=land
#   prefect deploy --all --prefect-file deploy/prefect.yaml
# The workers need landaudit installed and the project folder mounted at that path.
name: landaudit

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $LANDAUDIT_PROJECT }}"

definitions:
  common: &common
    entrypoint: landaudit.flows.pipeline.scheduled
    concurrency_limit: 1
    work_pool:
      name: "{{ $LANDAUDIT_POOL }}"

deployments:
  - <<: *common
    name: daily
    parameters: {folder: "{{ $LANDAUDIT_PROJECT }}", schedule: daily}
    schedules: [{cron: "0 6 * * *", timezone: UTC}]
  - <<: *common
    name: retrain
    parameters: {folder: "{{ $LANDAUDIT_PROJECT }}", schedule: retrain}
    schedules: [{cron: "0 3 1 * *", timezone: UTC}]
  - <<: *common
    name: sensitivity
    parameters: {folder: "{{ $LANDAUDIT_PROJECT }}", schedule: sensitivity}
    schedules: [{cron: "0 3 2 * *", timezone: UTC}]
  - <<: *common
    name: conditionals
    parameters: {folder: "{{ $LANDAUDIT_PROJECT }}", schedule: conditionals}
    schedules: [{cron: "0 4 2 * *", timezone: UTC}]
  # Any stage can be deployed alone, under its own name. This one has no schedule.
  - <<: *common
    name: ingest
    entrypoint: landaudit.flows.pipeline.ingest
    parameters: {folder: "{{ $LANDAUDIT_PROJECT }}"}
