# Alert rules for Prometheus: name this file under `rule_files`. docs/operating.md lists the metrics.
# Every node reports the whole cluster's unfinished runs and series, so those are taken with `max`.
groups:
  - name: weir
    rules:
      - alert: WeirNodeDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: WeirLeaseNotRenewed
        expr: weir_lease_age_seconds > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease. Check the database"
      - alert: WeirPeersUnreachable
        expr: weir_peers_unreachable > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot connect to another node"
      - alert: WeirCommitsSlow
        expr: histogram_quantile(0.99, rate(weir_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The commits of {{ $labels.instance }} take over a second"
      - alert: WeirOverloaded
        expr: rate(weir_overloaded_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is refusing starts"
      - alert: WeirRunsFailing
        expr: |
          sum without (instance, status) (rate(weir_runs_total{status="failure"}[15m]))
            / sum without (instance, status) (rate(weir_runs_total[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the runs of {{ $labels.pipeline }} fail"
      - alert: WeirNoWorker
        expr: max without (instance) (weir_runs_waiting_for_worker) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runs wait for a worker of {{ $labels.component }}"
      - alert: WeirRunOld
        expr: max without (instance) (weir_oldest_unfinished_run_age_seconds) > 7 * 86400
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A run of {{ $labels.pipeline }} has been unfinished for over a week"
      - alert: WeirSeriesFailing
        expr: max without (instance) (weir_series_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The schedule {{ $labels.schedule }} has a series that fails"
