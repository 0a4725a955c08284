# For `promtool test rules`: a job that sheds and repays raises nothing, and each fault raises its alert.
rule_files: [../../docker/prometheus/rules.yml]

tests:
  - name: healthy
    interval: 1m
    input_series:
      - { series: 'up{job="dslash",instance="a"}', values: 1x20 }
      - { series: 'up{job="dslash",instance="gone"}', values: 0x20 }
      - { series: 'dslash_ready{job="dslash"}', values: 0 1x19 }
      - { series: 'dslash_offsets_lost_total{job="dslash"}', values: 7x20 }
      - { series: 'dslash_offsets_expired_total{job="dslash"}', values: 0x20 }
      - { series: 'dslash_latency_target_seconds{job="dslash"}', values: 1x20 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="1"}', values: 0+995x20 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="5"}', values: 0+1000x20 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="+Inf"}', values: 0+1000x20 }
      - { series: 'dslash_latency_target_seconds{job="dslash-no-target"}', values: 0x20 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash-no-target",le="5"}', values: 0+1000x20 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash-no-target",le="+Inf"}', values: 0+1000x20 }
      - { series: 'dslash_backfill_debt_age_seconds{job="dslash"}', values: 0+60x20 }
      - { series: 'dslash_lag_seconds{job="dslash"}', values: 1x20 }
      - { series: 'dslash_window_wait_seconds{job="dslash",topic="logs",partition="3"}', values: 5x20 }
      - { series: 'dslash_protected_late{job="dslash"}', values: 0x20 }
      - { series: 'dslash_records_total{job="dslash",fate="counted"}', values: 0+1000x20 }
      - { series: 'dslash_records_total{job="dslash",fate="late"}', values: 0+5x20 }
      - { series: 'dslash_values_skipped_total{job="dslash",query="q"}', values: 0+5x20 }
      - { series: 'dslash_offsets_unscanned_total{job="dslash"}', values: 0x17 900x2 }
      - { series: 'dslash_state_lost_total{job="dslash"}', values: 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }

  - name: every fault at once
    interval: 1m
    input_series:
      - { series: 'dslash_ready{job="dslash"}', values: 0x40 }
      - { series: 'dslash_offsets_lost_total{job="dslash"}', values: 0x40 }
      - { series: 'dslash_offsets_expired_total{job="dslash"}', values: 0x35 9x4 }
      - { series: 'dslash_latency_target_seconds{job="dslash"}', values: 1x40 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="1"}', values: 0+980x40 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="5"}', values: 0+1000x40 }
      - { series: 'dslash_latency_seconds_bucket{job="dslash",le="+Inf"}', values: 0+1000x40 }
      - { series: 'dslash_backfill_debt_age_seconds{job="dslash"}', values: 0+60x40 }
      - { series: 'dslash_lag_seconds{job="dslash"}', values: 0+10x40 }
      - { series: 'dslash_window_wait_seconds{job="dslash",topic="logs",partition="3"}', values: 0+60x40 }
      - { series: 'dslash_protected_late{job="dslash"}', values: 1x40 }
      - { series: 'dslash_records_total{job="dslash",fate="counted"}', values: 0+1000x40 }
      - { series: 'dslash_records_total{job="dslash",fate="rejected"}', values: 0+20x40 }
      - { series: 'dslash_values_skipped_total{job="dslash",query="q"}', values: 0+20x40 }
      - { series: 'dslash_offsets_unscanned_total{job="dslash"}', values: 0+20x40 }
      - { series: 'dslash_state_lost_total{job="dslash"}', values: 0x35 1x4 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples: [{ labels: "{}", value: 12 }]
    alert_rule_test:
      - alertname: DslashWindowsWait
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: dslash, topic: logs, partition: "3" }
            exp_annotations: { summary: "No window closes until `logs` partition 3 moves on. /status says why." }

  - name: a loss before the first scrape
    interval: 1m
    input_series:
      - { series: 'dslash_offsets_lost_total{job="dslash"}', values: _x20 7x20 }
      - { series: 'dslash_offsets_expired_total{job="dslash"}', values: _x20 0x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertname="DslashInputMissing"})
        eval_time: 21m
        exp_samples: [{ labels: "{}", value: 1 }]
      - { expr: 'ALERTS{alertname="DslashInputMissing"}', eval_time: 35m, exp_samples: [] }
