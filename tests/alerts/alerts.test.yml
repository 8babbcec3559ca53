rule_files: [../../config/alerts.yml]
tests:
  - name: two nodes raise one alert for what the cluster has
    interval: 1m
    input_series:
      - {series: 'weir_runs_waiting_for_worker{instance="a",component="Charge"}', values: 3x30}
      - {series: 'weir_runs_waiting_for_worker{instance="b",component="Charge"}', values: 3x30}
      - {series: 'weir_series_failing{instance="a",schedule="sync"}', values: 1x30}
      - {series: 'weir_series_failing{instance="b",schedule="sync"}', values: 1x30}
      - {series: 'weir_series_failing{instance="a",schedule="fine"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: WeirNoWorker, exp_alerts: []}
      - eval_time: 20m
        alertname: WeirNoWorker
        exp_alerts:
          - exp_labels: {severity: warning, component: Charge}
            exp_annotations: {summary: Runs wait for a worker of Charge}
      - eval_time: 20m
        alertname: WeirSeriesFailing
        exp_alerts:
          - exp_labels: {severity: warning, schedule: sync}
            exp_annotations: {summary: The schedule sync has a series that fails}
  - name: failures are judged over all nodes
    interval: 1m
    input_series:
      - {series: 'weir_runs_total{instance="a",pipeline="order",status="failure"}', values: 0+2x40}
      - {series: 'weir_runs_total{instance="b",pipeline="order",status="success"}', values: 0+8x40}
      - {series: 'weir_runs_total{instance="a",pipeline="sync",status="failure"}', values: 0+2x40}
      - {series: 'weir_runs_total{instance="b",pipeline="sync",status="success"}', values: 0+80x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: WeirRunsFailing
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: order}
            exp_annotations: {summary: Over a tenth of the runs of order fail}
