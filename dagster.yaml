# Read by `dagster dev` in this folder. `asd-pd ui` uses the instance inside the lake.
telemetry:
  enabled: false
nux:
  enabled: false
