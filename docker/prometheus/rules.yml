# Shedding has no alert: it is the job at work. These are for when it is not enough.
groups:
  - name: dslash
    rules:
      - alert: DslashDown
        expr: max by (job) (up{job=~"dslash.*"}) == 0 or absent(up{job=~"dslash.*"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No instance of dslash answers.

      - alert: DslashNotReady
        expr: dslash_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read or commit. Its /readyz says why."

      # A job finds most losses as it starts, before its first scrape, so a new series that is not 0 counts too.
      - alert: DslashInputMissing
        expr: >-
          count by (job) (
            increase(dslash_offsets_lost_total[10m]) + increase(dslash_offsets_expired_total[10m]) > 0
            or (dslash_offsets_lost_total + dslash_offsets_expired_total > 0 unless dslash_offsets_lost_total offset 10m)
          )
        labels: { severity: critical }
        annotations:
          summary: Retention or max_debt took input before it was read, so some final rows are inexact.

      - alert: DslashWindowsWait
        expr: max by (job, topic, partition) (dslash_window_wait_seconds) > 120
        labels: { severity: warning }
        annotations:
          summary: "No window closes until `{{ $labels.topic }}` partition {{ $labels.partition }} moves on. /status says why."

      - alert: DslashLatencyOverTarget
        expr: >-
          histogram_quantile(0.99, sum by (job, le) (rate(dslash_latency_seconds_bucket[2m])))
          > (max by (job) (dslash_latency_target_seconds) > 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: p99 latency is over the target. Look at the broker, and at dslash_overhead_seconds.

      - alert: DslashDebtIsOld
        expr: max by (job) (dslash_backfill_debt_age_seconds) > 30 * 60
        labels: { severity: warning }
        annotations:
          summary: A debt is half as old as the default max_debt. Add an instance before it expires.

      - alert: DslashFallingBehind
        expr: max by (job) (dslash_lag_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Input has been waiting for minutes. Add an instance, or a latency target.

      - alert: DslashProtectedLate
        expr: max by (job) (dslash_protected_late) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The protected topics alone are more than the job can do within its target.

      - alert: DslashBadRecords
        expr: >-
          sum by (job) (rate(dslash_records_total{fate=~"late|rejected"}[5m]))
          / sum by (job) (rate(dslash_records_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of records are dead letters, each of which gives its reason.

      - alert: DslashValuesSkipped
        expr: >-
          sum by (job, query) (rate(dslash_values_skipped_total[5m]))
          / on (job) group_left sum by (job) (rate(dslash_records_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Query `{{ $labels.query }}` takes many values for null, because they do not fit. The log has an example."

      - alert: DslashKeepMisses
        expr: sum by (job) (rate(dslash_offsets_unscanned_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Input is shed faster than it can be scanned, so first rows may lack records that `keep` matches.

      - alert: DslashStateLost
        expr: sum by (job, instance) (increase(dslash_state_lost_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Spilled state of {{ $labels.instance }} did not read back, and was rebuilt from Kafka. Look at its disk."
