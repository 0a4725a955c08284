groups:
  - name: services
    rules:
      # A group moves to another instance with its merge partition, so the alert does not name one.
      - alert: HighErrorRatio
        expr: max by (service) (dslash_result_error_ratio > 0.05 and dslash_result_lines >= 20)
        annotations:
          summary: Over 5% of the lines of a service are errors.
