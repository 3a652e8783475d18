# For `promtool test rules`, with the charts' default values but for two shards.
rule_files: [rules.yaml]
tests:
  - name: a stuck rollout
    interval: 1m
    input_series:
      - {series: 'shipper_objects_rollout_wait_seconds{namespace="retail", shipper_app="stuck"}', values: 0+60x30}
      - {series: 'shipper_objects_rollout_wait_seconds{namespace="retail", shipper_app="slow"}', values: 0+60x14 0x16}
    promql_expr_test:
      - expr: ALERTS{alertname="SlipwayRolloutStuck", alertstate="firing"}
        eval_time: 17m
      - expr: count by (namespace, shipper_app) (ALERTS{alertname="SlipwayRolloutStuck", alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{namespace="retail", shipper_app="stuck"}', value: 1}]

  - name: clusters
    interval: 1m
    input_series:
      - {series: 'shipper_objects_cluster_conditions{name="well", cond_type="Reachable", cond_status="True"}', values: 1x9}
      - {series: 'shipper_objects_cluster_conditions{name="blip", cond_type="Reachable", cond_status="False"}', values: _ 1 stale}
      - {series: 'shipper_objects_cluster_conditions{name="gone", cond_type="Reachable", cond_status="False"}', values: 1x9}
      - {series: 'shipper_objects_cluster_conditions{name="gone", cond_type="AgentReady", cond_status="Unknown"}', values: 1x9}
      - {series: 'shipper_objects_cluster_conditions{name="idle", cond_type="AgentReady", cond_status="False"}', values: 1x9}
      - {series: 'shipper_objects_cluster_conditions{name="old", cond_type="CredentialExpiring", cond_status="True"}', values: 1x9}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{name!="", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="SlipwayClusterUnreachable", name="gone"}', value: 1}
          - {labels: '{alertname="SlipwayAgentStopped", name="idle"}', value: 1}
          - {labels: '{alertname="SlipwayCredentialExpiring", name="old"}', value: 1}

  - name: clusters that do not move with the fleet
    interval: 1m
    input_series:
      - {series: 'shipper_objects_rollout_clusters{shipper_app="a", cluster="away", pace="Skipped"}', values: 1x39 stale}
      - {series: 'shipper_objects_rollout_clusters{shipper_app="a", cluster="away", pace="CatchingUp"}', values: _x40 1x30}
      - {series: 'shipper_objects_rollout_clusters{shipper_app="a", cluster="back", pace="Skipped"}', values: 1x39 stale}
      - {series: 'shipper_objects_rollout_clusters{shipper_app="b", cluster="busy", pace="Queued"}', values: 1x70}
    promql_expr_test:
      - expr: ALERTS{cluster!="", alertstate="firing"}
        eval_time: 59m
      - expr: count by (alertname, cluster) (ALERTS{cluster!="", alertstate="firing"})
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="SlipwayClusterBehind", cluster="away"}', value: 1}
          - {labels: '{alertname="SlipwayQueueNeverEmpties", cluster="busy"}', value: 1}

  - name: leaders
    interval: 1m
    input_series:
      - {series: 'shipper_leader{job="slipway-mgmt", pod="a"}', values: 1 1 0 0 0 0 0 0 0 0}
      - {series: 'shipper_leader{job="slipway-mgmt", pod="b"}', values: 0 0 0 1 1 1 0 0 0 0}
      - {series: 'shipper_leader{job="slipway-app"}', values: 1 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname=~"Slipway(App|Mgmt)HasNoLeader", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="SlipwayAppHasNoLeader"}', value: 1}]
      - expr: count(ALERTS{alertname="SlipwayMgmtHasNoLeader", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{}', value: 1}]

  - name: shards
    interval: 1m
    input_series:
      - {series: 'shipper_leader{job="slipway-mgmt", pod="a"}', values: 1x9}
      - {series: 'shipper_leader{job="slipway-mgmt", pod="b"}', values: 1 0 1 1 1 stale}
    promql_expr_test:
      - expr: ALERTS{alertname="SlipwayShardHasNoLeader", alertstate="firing"}
        eval_time: 6m
      - expr: count(ALERTS{alertname="SlipwayShardHasNoLeader", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{}', value: 1}]

  - name: reconciles
    interval: 1m
    input_series:
      - {series: 'shipper_reconcile_total{job="slipway-mgmt", controller="release", outcome="error"}', values: 0+9x30}
      - {series: 'shipper_reconcile_total{job="slipway-mgmt", controller="cluster", outcome="error"}', values: 0+9x5 45x25}
      - {series: 'shipper_reconcile_total{job="slipway-app", controller="traffic", outcome="stale"}', values: 0+9x30}
      - {series: 'shipper_reconcile_total{job="slipway-app", controller="janitor", outcome="error"}', values: 0+9x30}
    promql_expr_test:
      - expr: count by (alertname, controller) (ALERTS{controller!="", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SlipwayMgmtReconcilesFail", controller="release"}', value: 1}
          - {labels: '{alertname="SlipwayAppReconcilesFail", controller="janitor"}', value: 1}

  # The clock starts at 0, so two weeks are left after ten minutes.
  - name: the certificate
    interval: 1m
    input_series:
      - {series: 'shipper_webhook_health_expire_time_epoch{pod="serving"}', values: 1210200x20}
      - {series: 'shipper_webhook_health_expire_time_epoch{pod="starting"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS{alertname="SlipwayWebhookCertificateExpiring"}
        eval_time: 9m
      - expr: count(ALERTS{alertname="SlipwayWebhookCertificateExpiring", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{}', value: 1}]
