groups:
  - name: manyarms
    rules:
      - alert: ManyarmsReplicaDown
        expr: up{job="manyarms"} == 0
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} does not answer its scrape."

      - alert: ManyarmsNoReplicaUp
        expr: absent(up{job="manyarms"} == 1)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No replica answers its scrape, so the other rules are blind.

      - alert: ManyarmsDatabaseAway
        expr: manyarms_database_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Choices are uncounted and rewards are refused until the database is back.

      - alert: ManyarmsFailingRequests
        expr: sum(rate(manyarms_errors_total{code=~"internal_error|overloaded"}[5m])) > 0.1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Requests fail with 500, or with 503 because the queue is full.

      - alert: ManyarmsSlowChoices
        expr: |
          histogram_quantile(0.99,
            sum by (le, route) (rate(
              manyarms_request_seconds_bucket{route=~"/choose|/choose/batch|/rank|/ofrep/.*"}[5m]))) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "One {{ $labels.route }} in a hundred takes over 100 ms. Look at manyarms_commit_seconds."

      - alert: ManyarmsRewardsGoAstray
        expr: |
          sum(rate(manyarms_rewards_total{outcome=~"late|unknown_decision|no_open_decision"}[30m]))
            / sum(rate(manyarms_rewards_total[30m])) > 0.1
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Over a tenth of rewards come too late or match no decision.

      - alert: ManyarmsNoRewards
        expr: |
          max by (experiment) (sum by (experiment, instance) (increase(manyarms_arm_plays_total[6h]))) > 10000
            and max by (experiment) (changes(manyarms_arm_reward_sum[6h])) == 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.experiment }} has had traffic but no reward for six hours."

      - alert: ManyarmsWebhooksWaiting
        expr: max(manyarms_webhook_oldest_seconds) > 900
        labels: { severity: ticket }
        annotations:
          summary: A webhook has not been accepted for 15 minutes. GET /webhooks says why.
