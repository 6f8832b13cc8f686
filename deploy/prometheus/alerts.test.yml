# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a standby, which has no feed and takes no orders, raises nothing
    interval: 1m
    input_series:
      - { series: 'league_leading{job="league", instance="e1", duty="engine"}', values: 1+0x20 }
      - { series: 'league_leading{job="league", instance="e2", duty="engine"}', values: 0+0x20 }
      - { series: 'league_leading{job="league", instance="j", duty="jobs"}', values: 1+0x20 }
      - { series: 'league_accepting_commands{instance="e1"}', values: 1+0x20 }
      - { series: 'league_accepting_commands{instance="e2"}', values: 0+0x20 }
      - { series: 'league_feed_connected{instance="e1", venue="bybit"}', values: 1+0x20 }
      - { series: 'league_feed_connected{instance="e2", venue="bybit"}', values: 0+0x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 15m, exp_samples: [] }

  - name: with no engine and no worker, orders are refused and snapshots are late
    interval: 1m
    input_series:
      - { series: 'league_accepting_commands{instance="a"}', values: 0+0x20 }
      - { series: 'league_job_age_seconds{instance="a", task="snapshot"}', values: 0+60x20 }
      - { series: 'league_job_period_seconds{instance="a", task="snapshot"}', values: 180+0x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LeagueNoEngine"}', value: 1 }
          - { labels: '{alertname="LeagueNoJobsWorker"}', value: 1 }
          - { labels: '{alertname="LeagueRefusingCommands"}', value: 1 }
          - { labels: '{alertname="LeagueJobLate"}', value: 1 }

  - name: bars that stay owed for five minutes raise an alert for their venue, and those that soon arrive none
    interval: 1m
    input_series:
      - { series: 'league_markets_owed_bars{instance="e", venue="bybit"}', values: 0 3+0x9 0+0x9 }
      - { series: 'league_markets_owed_bars{instance="e", venue="hyperliquid"}', values: 0 40 25 10 0+0x16 }
    alert_rule_test:
      - { alertname: LeagueBarsOwed, eval_time: 5m, exp_alerts: [] }
      - alertname: LeagueBarsOwed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: e, venue: bybit }
            exp_annotations:
              summary: bybit has not sent the bars of an outage, so trades that end are marked unwatched.
      - { alertname: LeagueBarsOwed, eval_time: 11m, exp_alerts: [] }

  - name: every other fault raises its alert, and a closed stock exchange none
    interval: 1m
    input_series:
      - { series: 'league_leading{job="league", instance="e", duty="engine"}', values: 1+0x20 }
      - { series: 'league_leading{job="league", instance="e", duty="jobs"}', values: 1+0x20 }
      - { series: 'up{job="league", instance="a"}', values: 0+0x20 }
      - { series: league_database_up, values: 0+0x20 }
      - { series: league_commit_failures_total, values: 0+1x20 }
      - { series: league_accounts_set_aside, values: 1+0x20 }
      - { series: league_clock_slow, values: 1+0x20 }
      - { series: 'league_feed_connected{venue="bybit"}', values: 0+0x20 }
      - { series: 'league_feed_age_seconds{venue="bybit"}', values: 0+60x20 }
      - { series: 'league_feed_age_seconds{venue="yahoo"}', values: 0+60x20 }
      - { series: 'league_markets_listed{venue="bybit"}', values: 10+0x20 }
      - { series: 'league_markets_listed{venue="yahoo"}', values: 10+0x20 }
      - { series: 'league_markets_tradable{venue="bybit"}', values: 7+0x20 }
      - { series: 'league_markets_tradable{venue="yahoo"}', values: 0+0x20 }
      - { series: 'league_order_wait_seconds_bucket{le="2.5"}', values: 0+90x20 }
      - { series: 'league_order_wait_seconds_bucket{le="5.0"}', values: 0+100x20 }
      - { series: 'league_order_wait_seconds_bucket{le="+Inf"}', values: 0+100x20 }
      - { series: 'league_commit_seconds_bucket{le="0.5"}', values: 0+90x20 }
      - { series: 'league_commit_seconds_bucket{le="1.0"}', values: 0+100x20 }
      - { series: 'league_commit_seconds_bucket{le="+Inf"}', values: 0+100x20 }
      - { series: league_queue_depth, values: 3000+0x20 }
      - { series: league_overloads_total, values: 0+1x20 }
      - { series: 'league_job_age_seconds{task="night"}', values: 93600+60x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LeagueProcessDown"}', value: 1 }
          - { labels: '{alertname="LeagueDatabaseDown"}', value: 1 }
          - { labels: '{alertname="LeagueCommitsFailing"}', value: 1 }
          - { labels: '{alertname="LeagueAccountSetAside"}', value: 1 }
          - { labels: '{alertname="LeagueClockSlow"}', value: 1 }
          - { labels: '{alertname="LeagueFeedDisconnected"}', value: 1 }
          - { labels: '{alertname="LeagueFeedStale"}', value: 1 }
          - { labels: '{alertname="LeagueMarketsStale"}', value: 1 }
          - { labels: '{alertname="LeagueOrdersWaiting"}', value: 1 }
          - { labels: '{alertname="LeagueCommitsSlow"}', value: 1 }
          - { labels: '{alertname="LeagueQueueLong"}', value: 1 }
          - { labels: '{alertname="LeagueOverloaded"}', value: 1 }
          - { labels: '{alertname="LeagueScoresLate"}', value: 1 }
