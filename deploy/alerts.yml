# Prometheus rules. docs/operations.md says what to do about each.
groups:
  - name: cartd
    rules:
      - alert: CartdMysqlDown
        expr: cartd_mysql_up == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} reaches no writable MySQL" }
      - alert: CartdErrors
        expr: sum(rate(cartd_requests_total{status="5xx"}[5m])) / sum(rate(cartd_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Over 1% of requests fail" }
      - alert: CartdSlowWrites
        expr: histogram_quantile(0.99, sum by (le) (rate(cartd_request_duration_seconds_bucket{area=~".*_write"}[5m]))) > 0.5
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "One write in a hundred takes over half a second" }
      - alert: CartdCacheOff
        expr: cartd_cache_on == 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} reads everything from MySQL" }
      - alert: CartdCacheDiverged
        expr: increase(cartd_diverged_entries_total[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "The audit repaired cached entries" }
      - alert: CartdBinlogNotFollowed
        expr: max(cartd_binlog_following) == 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Only the audit finds SQL that is typed by hand" }
      - alert: CartdWebhookFailing
        expr: sum(increase(cartd_webhook_failures_total[2m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "Events are not reaching the webhook" }
      - alert: CartdWebhookBacklog
        expr: max(cartd_webhook_backlog) > 1000
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "The webhook is {{ $value }} events behind" }
