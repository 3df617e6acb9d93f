telemetry:
  enabled: false
nux:
  enabled: false
# Keeps the console to progress. The UI still has every event.
python_logs:
  python_log_level: INFO
