# Example alerts. The ones on stale quotes leave out Yahoo, whose markets close.
# Silence the ones on late jobs and scores once a contest has ended.
groups:
  - name: league
    rules:
      - alert: LeagueProcessDown
        expr: up{job="league"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: LeagueNoEngine
        expr: absent(league_leading{job="league", duty="engine"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No process is the engine, so nothing trades and no stop is watched."

      - alert: LeagueNoJobsWorker
        expr: absent(league_leading{job="league", duty="jobs"} == 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No process runs the jobs: marks, scores, snapshots and webhooks wait."

      - alert: LeagueRefusingCommands
        expr: league_accepting_commands == 0 unless on (instance) league_leading{duty="engine"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot take orders. Its /readyz says why."

      - alert: LeagueBarsOwed
        expr: league_markets_owed_bars > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.venue }} has not sent the bars of an outage, so trades that end are marked unwatched."

      - alert: LeagueDatabaseDown
        expr: league_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from the database."

      - alert: LeagueCommitsFailing
        expr: increase(league_commit_failures_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A commit has failed, and the engine has had to reload."

      - alert: LeagueAccountSetAside
        expr: league_accounts_set_aside > 0
        labels: { severity: critical }
        annotations:
          summary: "An account stands still after an error in the engine. Keep the log, and restart the engine."

      - alert: LeagueClockSlow
        expr: max(league_clock_slow) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The engine's clock is slow, so entries are refused."

      - alert: LeagueFeedDisconnected
        expr: max by (venue) (league_feed_connected) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "There is no connection to {{ $labels.venue }}."

      - alert: LeagueFeedStale
        expr: min by (venue) (league_feed_age_seconds{venue!="yahoo"}) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.venue }} has sent no quote for over 30 seconds."

      - alert: LeagueMarketsStale
        expr: max by (venue) (league_markets_tradable{venue!="yahoo"}) < 0.8 * max by (venue) (league_markets_listed)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the markets of {{ $labels.venue }} have no fresh book."

      - alert: LeagueOrdersWaiting
        expr: histogram_quantile(0.99, sum by (le) (rate(league_order_wait_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One order in a hundred waits over 2.5 seconds for its decision."

      - alert: LeagueCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(league_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred takes over half a second."

      - alert: LeagueQueueLong
        expr: league_queue_depth > 2000
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} commands waiting."

      - alert: LeagueOverloaded
        expr: increase(league_overloads_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused commands because too many were waiting."

      - alert: LeagueJobLate
        expr: min by (task) (league_job_age_seconds{task!="night"}) > 2 * max by (task) (league_job_period_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.task }} job has missed a run."

      - alert: LeagueScoresLate
        expr: min(league_job_age_seconds{task="night"}) > 26 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Last night's scores are two hours late."
