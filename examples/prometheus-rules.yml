# Queries over a fleet's standing probes. Each `expr` also works by itself.
groups:
  - name: pmud
    rules:
      - record: probe:pmud_calls:sum
        expr: sum by (probe) (pmud_calls_total)
      - record: probe:pmud_calls:rate5m
        expr: sum by (probe) (rate(pmud_calls_total[5m]))
      - record: instance_probe:pmud_call_duration_seconds:p99
        expr: >-
          histogram_quantile(0.99,
            sum by (instance, probe, le) (rate(pmud_call_duration_seconds_bucket[5m])))
      - record: probe_event:pmud_events_per_call:ratio
        expr: >-
          sum by (probe, event) (rate(pmud_call_events_total[5m]))
            / sum by (probe, event) (rate(pmud_counted_calls_total[5m]))
      - alert: PmudProbeIsNotAttached
        expr: pmud_probe_up == 0
        for: 5m
      - alert: PmudLosesCalls
        expr: increase(pmud_lost_calls_total[5m]) > 0
      - alert: PmudRunsAnOldConfig
        expr: pmud_config_current == 0
