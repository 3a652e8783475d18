{{- /* Written by `cargo xtask crds`. */}}
{{- if .Values.crds.install }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: applications.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - all
    - shipper
    kind: Application
    plural: applications
    shortNames:
    - app
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.history[-1]
      name: Latest Release
      type: string
    - jsonPath: .status.conditions[?(@.type=="RollingOut")].status
      name: Rolling Out
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A service that Slipway rolls out. Each change of its template makes a Release.
        properties:
          spec:
            properties:
              after:
                description: The Applications that roll out first. Editing this starts no rollout.
                items:
                  description: >-
                    Another Application of the namespace, which has to be complete before a new
                    Release starts.
                  properties:
                    application:
                      description: Its name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    sameLabel:
                      description: >-
                        A label that both Applications must have with the same value, such as a build's
                        number.
                      maxLength: 317
                      minLength: 1
                      type: string
                  required:
                  - application
                  type: object
                maxItems: 32
                type: array
              chartSecretRef:
                description: "The Secret with the chart repository's credentials: in this namespace, here and in each cluster."
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              deletionPolicy:
                description: >-
                  Whether deleting the Application removes its workloads (Delete, the default) or
                  not (Orphan).
                enum:
                - Delete
                - Orphan
                type: string
              drift:
                description: >-
                  Whether outside edits to the chart's objects stay (Ignore, the default) or are
                  undone (Repair).
                enum:
                - Ignore
                - Repair
                type: string
              failover:
                description: Replaces a cluster that cannot be reached.
                properties:
                  after:
                    description: For how long it must have been unreachable, such as `5m`.
                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                    type: string
                required:
                - after
                type: object
              revisionHistoryLimit:
                description: >-
                  How many complete Releases stay besides the newest. Default 20; clamped to
                  1..1000.
                format: int64
                type: integer
              template:
                description: What to roll out, where, and in which steps.
                properties:
                  chart:
                    description: What is installed.
                    properties:
                      name:
                        description: The chart's name in its repository. For Git, any name.
                        type: string
                      path:
                        description: "In a Git repository: the folder of a chart, a Kustomization or manifests. Absent: its root."
                        type: string
                      repoUrl:
                        description: |-
                          The folder that holds `index.yaml`, `oci://` and the path under which the chart is, or a Git repository as
                          `git+https://` or `git+ssh://`.
                        type: string
                      style:
                        description: "What the chart was written for. Absent: each agent finds out."
                        enum:
                        - Helm
                        - Shipper
                        type: string
                      verify:
                        description: Nothing is installed unless cosign has signed the chart with one of these keys.
                        properties:
                          secretRef:
                            description: >-
                              In the Application's namespace of the management cluster. Each key that ends in
                              .pub is a public key.
                            properties:
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - secretRef
                        type: object
                      version:
                        description: |-
                          A version, or in an Application a range, which is replaced by the highest match. For Git, a tag, a range
                          over tags, a branch or a commit.
                        type: string
                    required:
                    - name
                    - repoUrl
                    - version
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .verify
                      message: >-
                        only a chart in a registry has signatures; give an oci:// repoUrl, or remove
                        this
                      rule: "!has(self.verify) || self.repoUrl.startsWith('oci://')"
                    - fieldPath: .path
                      message: >-
                        only a Git repository has paths; start repoUrl with git+https:// or git+ssh://,
                        or remove this
                      rule: "!has(self.path) || self.repoUrl.startsWith('git+')"
                  clusterRequirements:
                    description: Which clusters it runs in.
                    properties:
                      capabilities:
                        description: A cluster must have all of these.
                        items:
                          type: string
                        type: array
                      regions:
                        description: It runs in each of these.
                        items:
                          properties:
                            all:
                              description: Every eligible cluster of this region, also those that join later.
                              type: boolean
                            name:
                              description: A Cluster's region.
                              type: string
                            replicas:
                              description: How many clusters of this region to use. Default 1.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give replicas or all, not both
                            rule: "!(has(self.all) && self.all && has(self.replicas))"
                        type: array
                      selector:
                        description: On the Cluster's labels.
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                      spreadBy:
                        description: A Cluster label in which a region's replicas must differ.
                        minLength: 1
                        type: string
                    required:
                    - regions
                    type: object
                  hooks:
                    properties:
                      once:
                        description: >-
                          The names of Jobs or Pods that run in the first cluster that reaches them. The
                          others wait for their success.
                        items:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        maxItems: 16
                        type: array
                    type: object
                  nodeSets:
                    description: Splits the primary workload into one for each set.
                    items:
                      description: >-
                        Fields of a pod's spec. One that is absent is inherited, and one that is empty
                        is cleared.
                      properties:
                        affinity:
                          description: Its three parts are each replaced on their own.
                          properties:
                            nodeAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            podAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            podAntiAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        name:
                          description: A set is known by its name, which is part of its workload's.
                          maxLength: 30
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters, digits and inner dashes
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Merged key by key.
                          type: object
                        priorityClassName:
                          type: string
                        replicas:
                          description: Default 1.
                          format: int32
                          maximum: 10000.0
                          minimum: 0.0
                          type: integer
                        schedulerName:
                          type: string
                        tolerations:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        topologySpreadConstraints:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: two node sets have the same name; give each its own
                      rule: self.all(one, self.exists_one(other, other.name == one.name))
                  outputs:
                    description: What other Applications may take with `valuesFrom`.
                    items:
                      properties:
                        from:
                          description: One of the chart's own objects, as it is in each cluster.
                          properties:
                            jsonPath:
                              description: As kubectl takes it, such as `{.spec.clusterIP}:{.spec.ports[0].port}`.
                              maxLength: 253
                              pattern: ^[^{}]*(\{[^{}]+\}[^{}]*)+$
                              type: string
                            kind:
                              description: Such as Service.
                              maxLength: 63
                              minLength: 1
                              type: string
                            name:
                              description: As the chart names it.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - jsonPath
                          - kind
                          - name
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .kind
                            message: >-
                              an output is shown in statuses, so it cannot come from a Secret; name that
                              Secret in the other Application's valuesFrom
                            rule: self.kind != 'Secret'
                        name:
                          description: What `valuesFrom.output` asks for.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - from
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  overrides:
                    description: More values for some clusters. Every match is merged, in order.
                    items:
                      properties:
                        clusters:
                          description: All that is given must hold.
                          properties:
                            names:
                              items:
                                type: string
                              type: array
                            regions:
                              items:
                                type: string
                              type: array
                            selector:
                              description: Kubernetes' label selector.
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                          type: object
                        nodeSets:
                          description: Splits the primary workload into one for each set.
                          items:
                            description: >-
                              Fields of a pod's spec. One that is absent is inherited, and one that is empty
                              is cleared.
                            properties:
                              affinity:
                                description: Its three parts are each replaced on their own.
                                properties:
                                  nodeAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  podAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  podAntiAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              name:
                                description: A set is known by its name, which is part of its workload's.
                                maxLength: 30
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits and inner dashes
                                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                              nodeSelector:
                                additionalProperties:
                                  type: string
                                description: Merged key by key.
                                type: object
                              priorityClassName:
                                type: string
                              replicas:
                                description: Default 1.
                                format: int32
                                maximum: 10000.0
                                minimum: 0.0
                                type: integer
                              schedulerName:
                                type: string
                              tolerations:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              topologySpreadConstraints:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                          x-kubernetes-validations:
                          - message: two node sets have the same name; give each its own
                            rule: self.all(one, self.exists_one(other, other.name == one.name))
                        patches:
                          description: They follow the template's.
                          items:
                            description: One of Kustomize's `patches`.
                            properties:
                              patch:
                                description: A strategic merge patch or a JSON patch, as YAML or JSON.
                                minLength: 1
                                type: string
                              target:
                                description: "Absent: the object that a strategic merge patch names."
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    description: As the chart renders it.
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            required:
                            - patch
                            type: object
                          maxItems: 64
                          type: array
                        replicas:
                          description: The primary workload's replica count, in place of the chart's.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        scheduler:
                          description: For every pod of the primary workload.
                          properties:
                            affinity:
                              description: Its three parts are each replaced on their own.
                              properties:
                                nodeAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podAntiAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: Merged key by key.
                              type: object
                            priorityClassName:
                              type: string
                            schedulerName:
                              type: string
                            tolerations:
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            topologySpreadConstraints:
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                        values:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          items:
                            properties:
                              application:
                                description: "In place of `secret`: another Application of the namespace, which then rolls out first."
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              key:
                                description: Of that Secret.
                                minLength: 1
                                type: string
                              output:
                                description: One of that Application's `outputs`.
                                maxLength: 63
                                minLength: 1
                                type: string
                              path:
                                description: >-
                                  Where the text goes in the values, such as `db.password`. Write a dot within a
                                  key as `\.`.
                                maxLength: 253
                                pattern: ^[^.\[\]]+(\.[^.\[\]]+)*$
                                type: string
                              secret:
                                description: In the Application's namespace.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - path
                            type: object
                            x-kubernetes-validations:
                            - message: give secret and key, or else application and output
                              rule: >-
                                has(self.secret) == has(self.key) && has(self.application) == has(self.output)
                                && has(self.secret) != has(self.application)
                          type: array
                      required:
                      - clusters
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .replicas
                        message: give replicas or nodeSets, not both; each node set has its own replicas
                        rule: "!(has(self.replicas) && has(self.nodeSets))"
                    maxItems: 64
                    type: array
                  patches:
                    description: >-
                      Changes to the rendered objects, as in Kustomize. One that matches nothing is
                      an error.
                    items:
                      description: One of Kustomize's `patches`.
                      properties:
                        patch:
                          description: A strategic merge patch or a JSON patch, as YAML or JSON.
                          minLength: 1
                          type: string
                        target:
                          description: "Absent: the object that a strategic merge patch names."
                          properties:
                            annotationSelector:
                              type: string
                            group:
                              type: string
                            kind:
                              type: string
                            labelSelector:
                              type: string
                            name:
                              description: As the chart renders it.
                              type: string
                            namespace:
                              type: string
                            version:
                              type: string
                          type: object
                      required:
                      - patch
                      type: object
                    maxItems: 64
                    type: array
                  primaryWorkload:
                    description: >-
                      The Deployment or StatefulSet that `replicas`, `nodeSets` and `scheduler` are
                      for, if there are several.
                    type: string
                  replicas:
                    description: The primary workload's replica count, in place of the chart's.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  restartedAt:
                    description: >-
                      Change it to roll out again, with the Secrets and the Clusters' values as they
                      are now.
                    type: string
                  scheduler:
                    description: For every pod of the primary workload.
                    properties:
                      affinity:
                        description: Its three parts are each replaced on their own.
                        properties:
                          nodeAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          podAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          podAntiAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Merged key by key.
                        type: object
                      priorityClassName:
                        type: string
                      schedulerName:
                        type: string
                      tolerations:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      topologySpreadConstraints:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  strategy:
                    description: How it is rolled out. In a Release with `strategyRef`, a copy of that Strategy.
                    properties:
                      maxSurge:
                        description: |-
                          How many pods a cluster may run beyond the full count on the way to a step: a number or a percentage.
                          Absent: the contender grows to its step before the incumbent shrinks.
                        maximum: 1000000.0
                        minimum: 0.0
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "With maxSurge: how many pods a cluster may lack of the full count. Default 0."
                        maximum: 1000000.0
                        minimum: 0.0
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      onFailure:
                        description: "What a failed check or a missed deadline leads to: Pause, the default, or Abort."
                        enum:
                        - Pause
                        - Abort
                        type: string
                      progressDeadline:
                        description: The Release fails if its step is not met, or a check has no data, for this long.
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      steps:
                        description: In order, numbered from 0. Meeting the last completes the Release.
                        items:
                          properties:
                            advanceAfter:
                              description: "How long after it is achieved the step is left. Absent: a person has to go on."
                              pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                              type: string
                            approval:
                              description: Needed to enter this step.
                              properties:
                                count:
                                  description: How many people must approve, besides whoever changed the template. Default 1.
                                  format: int32
                                  maximum: 16.0
                                  minimum: 1.0
                                  type: integer
                                groups:
                                  description: "Each must be in one of these groups, as the API server knows them. Absent: anyone who may edit the Release."
                                  items:
                                    type: string
                                  type: array
                              type: object
                            capacity:
                              description: Percentages of the replica count that each Release's chart renders.
                              properties:
                                contender:
                                  format: int32
                                  maximum: 100.0
                                  minimum: 0.0
                                  type: integer
                                incumbent:
                                  format: int32
                                  maximum: 100.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - contender
                              - incumbent
                              type: object
                            checks:
                              description: What has to pass, in each cluster of the step, before it is left.
                              items:
                                properties:
                                  compare:
                                    description: >-
                                      Fails if the contender's share of bad requests is worse than the incumbent's,
                                      over all clusters of the step.
                                    properties:
                                      bad:
                                        description: >-
                                          PromQL for a counter of bad requests, with no rate(). It is run for each
                                          Release, with its own $pods and $release.
                                        minLength: 1
                                        type: string
                                      falseAlarms:
                                        description: >-
                                          The highest chance that a contender within the tolerance fails the step.
                                          Default 0.01.
                                        exclusiveMinimum: true
                                        format: double
                                        maximum: 0.5
                                        minimum: 0.0
                                        type: number
                                      tolerance:
                                        description: "The contender may be worse by this share of all requests: 0.002 allows 1.2% beside 1%."
                                        exclusiveMaximum: true
                                        exclusiveMinimum: true
                                        format: double
                                        maximum: 1.0
                                        minimum: 0.0
                                        type: number
                                      total:
                                        description: The same for all requests.
                                        minLength: 1
                                        type: string
                                    required:
                                    - bad
                                    - tolerance
                                    - total
                                    type: object
                                  failureLimit:
                                    description: How many failed measurements a cluster may have in the step. Default 0.
                                    format: int32
                                    maximum: 2147483647.0
                                    minimum: 0.0
                                    type: integer
                                  helmTest:
                                    description: The chart's tests have to succeed in each cluster.
                                    type: boolean
                                  http:
                                    description: Asks one of the Cluster's sources for a number.
                                    properties:
                                      jsonPath:
                                        description: "Where the answer has its numbers, as kubectl writes it: {.data.value}"
                                        maxLength: 1024
                                        pattern: ^\{[^{}]+\}$
                                        type: string
                                      path:
                                        description: What follows the source's url in a GET, with the same variables as a query.
                                        maxLength: 4096
                                        pattern: ^/
                                        type: string
                                      source:
                                        description: The name of an entry in the Cluster's sources.
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - jsonPath
                                    - path
                                    - source
                                    type: object
                                  interval:
                                    description: >-
                                      Between measurements, or before a failed test is run again. Default 30s, and at
                                      least 1s.
                                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                                    type: string
                                  job:
                                    description: The spec of a Job, which has to succeed in each cluster.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  max:
                                    description: A value above this fails.
                                    format: double
                                    type: number
                                  min:
                                    description: A value below this fails.
                                    format: double
                                    type: number
                                  name:
                                    description: Names it in statuses.
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  onNoData:
                                    description: "What no answer, an empty one or NaN counts as: Wait, the default, Fail or Pass. A server's own error never passes."
                                    enum:
                                    - Wait
                                    - Fail
                                    - Pass
                                    type: string
                                  query:
                                    description: >-
                                      PromQL, with $release, $incumbent, $pods, $app, $namespace and $cluster filled
                                      in.
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                                x-kubernetes-validations:
                                - message: "give a check exactly one of query, compare, http, job and helmTest: true"
                                  rule: "[has(self.query), has(self.compare), has(self.http), has(self.job), has(self.helmTest) && self.helmTest].exists_one(it, it)"
                                - fieldPath: .max
                                  message: a check with query or http needs min or max, and the other kinds take neither
                                  rule: (has(self.min) || has(self.max)) == (has(self.query) || has(self.http))
                                - fieldPath: .failureLimit
                                  message: >-
                                    a comparison allows for chance by itself; lower compare.falseAlarms in place of
                                    this
                                  rule: "!has(self.compare) || !has(self.failureLimit)"
                              maxItems: 16
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            clusters:
                              description: "The clusters that this step moves. Absent, and in the last step: all."
                              properties:
                                atOnce:
                                  description: "How many of them move at a time: a number or a percentage. It also holds in the last step."
                                  maximum: 1000000.0
                                  minimum: 1.0
                                  pattern: ^(100|[1-9][0-9]?)%$
                                  x-kubernetes-int-or-string: true
                                count:
                                  description: "Only the first so many of those: by name, and then those that join."
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                names:
                                  items:
                                    type: string
                                  type: array
                                regions:
                                  items:
                                    type: string
                                  type: array
                                selector:
                                  description: Kubernetes' label selector.
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              type: object
                            name:
                              description: Shown to people, and taken by `promote --to`.
                              type: string
                            traffic:
                              description: Relative weights.
                              properties:
                                contender:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                incumbent:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - contender
                              - incumbent
                              type: object
                            weight:
                              description: "In place of capacity and traffic: the contender's percentage of both. The incumbent keeps all its pods until 100."
                              format: int32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give a step a weight from 0 to 100, or else both capacity and traffic
                            rule: >-
                              has(self.capacity) == has(self.traffic) && has(self.weight) !=
                              has(self.capacity)
                        minItems: 1
                        type: array
                      unreachable:
                        description: >-
                          Lets a step go on without clusters that are out of service. They catch up when
                          they return.
                        properties:
                          atMost:
                            description: "How many of the Release's clusters may be behind: a number or a percentage. Default 1."
                            maximum: 1000000.0
                            minimum: 0.0
                            pattern: ^(100|[1-9]?[0-9])%$
                            x-kubernetes-int-or-string: true
                          skipAfter:
                            description: How long a cluster has to be out of service before it is skipped.
                            pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                            type: string
                        required:
                        - skipAfter
                        type: object
                    required:
                    - steps
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .maxUnavailable
                      message: maxUnavailable counts only with maxSurge; give that too
                      rule: has(self.maxSurge) || !has(self.maxUnavailable)
                    - fieldPath: .maxSurge
                      message: with no surge, no pod could ever be replaced; raise maxSurge or maxUnavailable
                      rule: "!has(self.maxSurge) || !(string(self.maxSurge) in ['0', '0%']) || (has(self.maxUnavailable) && !(string(self.maxUnavailable) in ['0', '0%']))"
                  strategyRef:
                    description: "In place of `strategy`: a Strategy of this namespace, or else of the system namespace."
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  takeOver:
                    description: >-
                      The first Release in a cluster takes over the objects of the same names that
                      `kubectl apply` has made there.
                    type: boolean
                  traffic:
                    description: How traffic is moved, if not by pod count with the usual drain time.
                    properties:
                      drain:
                        description: >-
                          How long a pod is out of its Service before it is removed, in place of the
                          agent's --drain.
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      httpRoute:
                        description: >-
                          Splits requests by the weights of this Gateway API route, in the Application's
                          namespace.
                        properties:
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      overlap:
                        description: "How long new pods, or a route's new weights, are in use before old pods stop serving. Default: the drain time."
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      preview:
                        description: A way to the contender before it has any traffic.
                        properties:
                          headers:
                            description: Each route sends a request that has all of these to that Service.
                            items:
                              properties:
                                name:
                                  maxLength: 256
                                  pattern: ^[-A-Za-z0-9_.]+$
                                  type: string
                                value:
                                  description: Matched exactly.
                                  maxLength: 1024
                                  pattern: ^[!-~]+( [!-~]+)*$
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            maxItems: 8
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          of:
                            description: The chart's Service whose ports and pods it has. Needed if several are shifted.
                            maxLength: 63
                            type: string
                          service:
                            description: >-
                              The name of a Service that the agent makes. It leads to the contender, or else
                              to the incumbent.
                            maxLength: 63
                            pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - service
                        type: object
                      routes:
                        description: "In place of httpRoute: several routes, which all get the same weights."
                        items:
                          properties:
                            kind:
                              enum:
                              - HTTPRoute
                              - GRPCRoute
                              type: string
                            name:
                              description: In the Application's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - kind
                        - name
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .preview.headers
                      message: >-
                        only a gateway can read a header; name its route in traffic.routes, or remove
                        these
                      rule: >-
                        has(self.httpRoute) || has(self.routes) || !has(self.preview) ||
                        !has(self.preview.headers)
                    - fieldPath: .httpRoute
                      message: give httpRoute or routes, not both; list that route in routes too
                      rule: "!(has(self.httpRoute) && has(self.routes))"
                  updateLast:
                    description: The member of a StatefulSet that moves last, such as a database's primary.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  values:
                    description: The chart's values.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: >-
                      Values from each cluster's Secrets, or from other Applications' outputs there.
                      They win over `values`.
                    items:
                      properties:
                        application:
                          description: "In place of `secret`: another Application of the namespace, which then rolls out first."
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        key:
                          description: Of that Secret.
                          minLength: 1
                          type: string
                        output:
                          description: One of that Application's `outputs`.
                          maxLength: 63
                          minLength: 1
                          type: string
                        path:
                          description: >-
                            Where the text goes in the values, such as `db.password`. Write a dot within a
                            key as `\.`.
                          maxLength: 253
                          pattern: ^[^.\[\]]+(\.[^.\[\]]+)*$
                          type: string
                        secret:
                          description: In the Application's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: give secret and key, or else application and output
                        rule: >-
                          has(self.secret) == has(self.key) && has(self.application) == has(self.output)
                          && has(self.secret) != has(self.application)
                    type: array
                  workloads:
                    description: >-
                      Which objects of a Helm-style chart follow the steps, where the default is
                      wrong.
                    items:
                      description: How one object of a Helm-style chart rolls out, in place of the default.
                      properties:
                        kind:
                          enum:
                          - Deployment
                          - StatefulSet
                          - Service
                          - ConfigMap
                          - Secret
                          type: string
                        name:
                          description: As the chart renders it.
                          maxLength: 253
                          minLength: 1
                          type: string
                        rollout:
                          description: "InPlace: all Releases share it, and it changes when the contender takes a cluster over. Stepped: it follows the steps."
                          enum:
                          - InPlace
                          - Stepped
                          type: string
                      required:
                      - kind
                      - name
                      - rollout
                      type: object
                    maxItems: 64
                    type: array
                required:
                - chart
                - clusterRequirements
                type: object
                x-kubernetes-validations:
                - fieldPath: .replicas
                  message: give replicas or nodeSets, not both; each node set has its own replicas
                  rule: "!(has(self.replicas) && has(self.nodeSets))"
            required:
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .template.strategy
              message: >-
                give strategy or strategyRef, and not both; `kubectl get strategies -A` lists
                those that can be named
              rule: has(self.template.strategy) != has(self.template.strategyRef)
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    step:
                      description: "In strategy conditions: the step that is pursued."
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              history:
                description: The existing Releases, oldest first.
                items:
                  type: string
                type: array
              observedGeneration:
                format: int64
                type: integer
              placement:
                properties:
                  candidates:
                    description: >-
                      The Clusters that it is in and up to 16 others, and whether the template could
                      run in each.
                    items:
                      properties:
                        cluster:
                          type: string
                        eligible:
                          type: boolean
                        reason:
                          type: string
                      required:
                      - cluster
                      - eligible
                      - reason
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        title: Application
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: releases.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - all
    - shipper
    kind: Release
    plural: releases
    shortNames:
    - rel
    singular: release
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.achievedStep.name
      name: Achieved Step
      type: string
    - jsonPath: .metadata.annotations.shipper\.booking\.com/release\.clusters
      name: Clusters
      type: string
    - jsonPath: .status.strategy.conditions[?(@.status=="False")].type
      name: Waiting
      type: string
    - jsonPath: .status.strategy.conditions[?(@.status=="False")].message
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Aborted")].reason
      name: Aborted
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of an Application. Edit targetStep to move it through its strategy.
        properties:
          spec:
            properties:
              aborted:
                description: Returns everything to the incumbent. Clearing it tries again from step 0.
                type: boolean
              environment:
                description: What to roll out, where, and in which steps.
                properties:
                  chart:
                    description: What is installed.
                    properties:
                      name:
                        description: The chart's name in its repository. For Git, any name.
                        type: string
                      path:
                        description: "In a Git repository: the folder of a chart, a Kustomization or manifests. Absent: its root."
                        type: string
                      repoUrl:
                        description: |-
                          The folder that holds `index.yaml`, `oci://` and the path under which the chart is, or a Git repository as
                          `git+https://` or `git+ssh://`.
                        type: string
                      style:
                        description: "What the chart was written for. Absent: each agent finds out."
                        enum:
                        - Helm
                        - Shipper
                        type: string
                      verify:
                        description: Nothing is installed unless cosign has signed the chart with one of these keys.
                        properties:
                          secretRef:
                            description: >-
                              In the Application's namespace of the management cluster. Each key that ends in
                              .pub is a public key.
                            properties:
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - secretRef
                        type: object
                      version:
                        description: |-
                          A version, or in an Application a range, which is replaced by the highest match. For Git, a tag, a range
                          over tags, a branch or a commit.
                        type: string
                    required:
                    - name
                    - repoUrl
                    - version
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .verify
                      message: >-
                        only a chart in a registry has signatures; give an oci:// repoUrl, or remove
                        this
                      rule: "!has(self.verify) || self.repoUrl.startsWith('oci://')"
                    - fieldPath: .path
                      message: >-
                        only a Git repository has paths; start repoUrl with git+https:// or git+ssh://,
                        or remove this
                      rule: "!has(self.path) || self.repoUrl.startsWith('git+')"
                  clusterRequirements:
                    description: Which clusters it runs in.
                    properties:
                      capabilities:
                        description: A cluster must have all of these.
                        items:
                          type: string
                        type: array
                      regions:
                        description: It runs in each of these.
                        items:
                          properties:
                            all:
                              description: Every eligible cluster of this region, also those that join later.
                              type: boolean
                            name:
                              description: A Cluster's region.
                              type: string
                            replicas:
                              description: How many clusters of this region to use. Default 1.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give replicas or all, not both
                            rule: "!(has(self.all) && self.all && has(self.replicas))"
                        type: array
                      selector:
                        description: On the Cluster's labels.
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                      spreadBy:
                        description: A Cluster label in which a region's replicas must differ.
                        minLength: 1
                        type: string
                    required:
                    - regions
                    type: object
                  hooks:
                    properties:
                      once:
                        description: >-
                          The names of Jobs or Pods that run in the first cluster that reaches them. The
                          others wait for their success.
                        items:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        maxItems: 16
                        type: array
                    type: object
                  nodeSets:
                    description: Splits the primary workload into one for each set.
                    items:
                      description: >-
                        Fields of a pod's spec. One that is absent is inherited, and one that is empty
                        is cleared.
                      properties:
                        affinity:
                          description: Its three parts are each replaced on their own.
                          properties:
                            nodeAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            podAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            podAntiAffinity:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        name:
                          description: A set is known by its name, which is part of its workload's.
                          maxLength: 30
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters, digits and inner dashes
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Merged key by key.
                          type: object
                        priorityClassName:
                          type: string
                        replicas:
                          description: Default 1.
                          format: int32
                          maximum: 10000.0
                          minimum: 0.0
                          type: integer
                        schedulerName:
                          type: string
                        tolerations:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        topologySpreadConstraints:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: two node sets have the same name; give each its own
                      rule: self.all(one, self.exists_one(other, other.name == one.name))
                  outputs:
                    description: What other Applications may take with `valuesFrom`.
                    items:
                      properties:
                        from:
                          description: One of the chart's own objects, as it is in each cluster.
                          properties:
                            jsonPath:
                              description: As kubectl takes it, such as `{.spec.clusterIP}:{.spec.ports[0].port}`.
                              maxLength: 253
                              pattern: ^[^{}]*(\{[^{}]+\}[^{}]*)+$
                              type: string
                            kind:
                              description: Such as Service.
                              maxLength: 63
                              minLength: 1
                              type: string
                            name:
                              description: As the chart names it.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - jsonPath
                          - kind
                          - name
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .kind
                            message: >-
                              an output is shown in statuses, so it cannot come from a Secret; name that
                              Secret in the other Application's valuesFrom
                            rule: self.kind != 'Secret'
                        name:
                          description: What `valuesFrom.output` asks for.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - from
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  overrides:
                    description: More values for some clusters. Every match is merged, in order.
                    items:
                      properties:
                        clusters:
                          description: All that is given must hold.
                          properties:
                            names:
                              items:
                                type: string
                              type: array
                            regions:
                              items:
                                type: string
                              type: array
                            selector:
                              description: Kubernetes' label selector.
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                          type: object
                        nodeSets:
                          description: Splits the primary workload into one for each set.
                          items:
                            description: >-
                              Fields of a pod's spec. One that is absent is inherited, and one that is empty
                              is cleared.
                            properties:
                              affinity:
                                description: Its three parts are each replaced on their own.
                                properties:
                                  nodeAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  podAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  podAntiAffinity:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              name:
                                description: A set is known by its name, which is part of its workload's.
                                maxLength: 30
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits and inner dashes
                                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                              nodeSelector:
                                additionalProperties:
                                  type: string
                                description: Merged key by key.
                                type: object
                              priorityClassName:
                                type: string
                              replicas:
                                description: Default 1.
                                format: int32
                                maximum: 10000.0
                                minimum: 0.0
                                type: integer
                              schedulerName:
                                type: string
                              tolerations:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              topologySpreadConstraints:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - name
                            type: object
                          maxItems: 32
                          minItems: 1
                          type: array
                          x-kubernetes-validations:
                          - message: two node sets have the same name; give each its own
                            rule: self.all(one, self.exists_one(other, other.name == one.name))
                        patches:
                          description: They follow the template's.
                          items:
                            description: One of Kustomize's `patches`.
                            properties:
                              patch:
                                description: A strategic merge patch or a JSON patch, as YAML or JSON.
                                minLength: 1
                                type: string
                              target:
                                description: "Absent: the object that a strategic merge patch names."
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    description: As the chart renders it.
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            required:
                            - patch
                            type: object
                          maxItems: 64
                          type: array
                        replicas:
                          description: The primary workload's replica count, in place of the chart's.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        scheduler:
                          description: For every pod of the primary workload.
                          properties:
                            affinity:
                              description: Its three parts are each replaced on their own.
                              properties:
                                nodeAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podAntiAffinity:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: Merged key by key.
                              type: object
                            priorityClassName:
                              type: string
                            schedulerName:
                              type: string
                            tolerations:
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            topologySpreadConstraints:
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                        values:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          items:
                            properties:
                              application:
                                description: "In place of `secret`: another Application of the namespace, which then rolls out first."
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                              key:
                                description: Of that Secret.
                                minLength: 1
                                type: string
                              output:
                                description: One of that Application's `outputs`.
                                maxLength: 63
                                minLength: 1
                                type: string
                              path:
                                description: >-
                                  Where the text goes in the values, such as `db.password`. Write a dot within a
                                  key as `\.`.
                                maxLength: 253
                                pattern: ^[^.\[\]]+(\.[^.\[\]]+)*$
                                type: string
                              secret:
                                description: In the Application's namespace.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - path
                            type: object
                            x-kubernetes-validations:
                            - message: give secret and key, or else application and output
                              rule: >-
                                has(self.secret) == has(self.key) && has(self.application) == has(self.output)
                                && has(self.secret) != has(self.application)
                          type: array
                      required:
                      - clusters
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .replicas
                        message: give replicas or nodeSets, not both; each node set has its own replicas
                        rule: "!(has(self.replicas) && has(self.nodeSets))"
                    maxItems: 64
                    type: array
                  patches:
                    description: >-
                      Changes to the rendered objects, as in Kustomize. One that matches nothing is
                      an error.
                    items:
                      description: One of Kustomize's `patches`.
                      properties:
                        patch:
                          description: A strategic merge patch or a JSON patch, as YAML or JSON.
                          minLength: 1
                          type: string
                        target:
                          description: "Absent: the object that a strategic merge patch names."
                          properties:
                            annotationSelector:
                              type: string
                            group:
                              type: string
                            kind:
                              type: string
                            labelSelector:
                              type: string
                            name:
                              description: As the chart renders it.
                              type: string
                            namespace:
                              type: string
                            version:
                              type: string
                          type: object
                      required:
                      - patch
                      type: object
                    maxItems: 64
                    type: array
                  primaryWorkload:
                    description: >-
                      The Deployment or StatefulSet that `replicas`, `nodeSets` and `scheduler` are
                      for, if there are several.
                    type: string
                  replicas:
                    description: The primary workload's replica count, in place of the chart's.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  restartedAt:
                    description: >-
                      Change it to roll out again, with the Secrets and the Clusters' values as they
                      are now.
                    type: string
                  scheduler:
                    description: For every pod of the primary workload.
                    properties:
                      affinity:
                        description: Its three parts are each replaced on their own.
                        properties:
                          nodeAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          podAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          podAntiAffinity:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Merged key by key.
                        type: object
                      priorityClassName:
                        type: string
                      schedulerName:
                        type: string
                      tolerations:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      topologySpreadConstraints:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  strategy:
                    description: How it is rolled out. In a Release with `strategyRef`, a copy of that Strategy.
                    properties:
                      maxSurge:
                        description: |-
                          How many pods a cluster may run beyond the full count on the way to a step: a number or a percentage.
                          Absent: the contender grows to its step before the incumbent shrinks.
                        maximum: 1000000.0
                        minimum: 0.0
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "With maxSurge: how many pods a cluster may lack of the full count. Default 0."
                        maximum: 1000000.0
                        minimum: 0.0
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                      onFailure:
                        description: "What a failed check or a missed deadline leads to: Pause, the default, or Abort."
                        enum:
                        - Pause
                        - Abort
                        type: string
                      progressDeadline:
                        description: The Release fails if its step is not met, or a check has no data, for this long.
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      steps:
                        description: In order, numbered from 0. Meeting the last completes the Release.
                        items:
                          properties:
                            advanceAfter:
                              description: "How long after it is achieved the step is left. Absent: a person has to go on."
                              pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                              type: string
                            approval:
                              description: Needed to enter this step.
                              properties:
                                count:
                                  description: How many people must approve, besides whoever changed the template. Default 1.
                                  format: int32
                                  maximum: 16.0
                                  minimum: 1.0
                                  type: integer
                                groups:
                                  description: "Each must be in one of these groups, as the API server knows them. Absent: anyone who may edit the Release."
                                  items:
                                    type: string
                                  type: array
                              type: object
                            capacity:
                              description: Percentages of the replica count that each Release's chart renders.
                              properties:
                                contender:
                                  format: int32
                                  maximum: 100.0
                                  minimum: 0.0
                                  type: integer
                                incumbent:
                                  format: int32
                                  maximum: 100.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - contender
                              - incumbent
                              type: object
                            checks:
                              description: What has to pass, in each cluster of the step, before it is left.
                              items:
                                properties:
                                  compare:
                                    description: >-
                                      Fails if the contender's share of bad requests is worse than the incumbent's,
                                      over all clusters of the step.
                                    properties:
                                      bad:
                                        description: >-
                                          PromQL for a counter of bad requests, with no rate(). It is run for each
                                          Release, with its own $pods and $release.
                                        minLength: 1
                                        type: string
                                      falseAlarms:
                                        description: >-
                                          The highest chance that a contender within the tolerance fails the step.
                                          Default 0.01.
                                        exclusiveMinimum: true
                                        format: double
                                        maximum: 0.5
                                        minimum: 0.0
                                        type: number
                                      tolerance:
                                        description: "The contender may be worse by this share of all requests: 0.002 allows 1.2% beside 1%."
                                        exclusiveMaximum: true
                                        exclusiveMinimum: true
                                        format: double
                                        maximum: 1.0
                                        minimum: 0.0
                                        type: number
                                      total:
                                        description: The same for all requests.
                                        minLength: 1
                                        type: string
                                    required:
                                    - bad
                                    - tolerance
                                    - total
                                    type: object
                                  failureLimit:
                                    description: How many failed measurements a cluster may have in the step. Default 0.
                                    format: int32
                                    maximum: 2147483647.0
                                    minimum: 0.0
                                    type: integer
                                  helmTest:
                                    description: The chart's tests have to succeed in each cluster.
                                    type: boolean
                                  http:
                                    description: Asks one of the Cluster's sources for a number.
                                    properties:
                                      jsonPath:
                                        description: "Where the answer has its numbers, as kubectl writes it: {.data.value}"
                                        maxLength: 1024
                                        pattern: ^\{[^{}]+\}$
                                        type: string
                                      path:
                                        description: What follows the source's url in a GET, with the same variables as a query.
                                        maxLength: 4096
                                        pattern: ^/
                                        type: string
                                      source:
                                        description: The name of an entry in the Cluster's sources.
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - jsonPath
                                    - path
                                    - source
                                    type: object
                                  interval:
                                    description: >-
                                      Between measurements, or before a failed test is run again. Default 30s, and at
                                      least 1s.
                                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                                    type: string
                                  job:
                                    description: The spec of a Job, which has to succeed in each cluster.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  max:
                                    description: A value above this fails.
                                    format: double
                                    type: number
                                  min:
                                    description: A value below this fails.
                                    format: double
                                    type: number
                                  name:
                                    description: Names it in statuses.
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  onNoData:
                                    description: "What no answer, an empty one or NaN counts as: Wait, the default, Fail or Pass. A server's own error never passes."
                                    enum:
                                    - Wait
                                    - Fail
                                    - Pass
                                    type: string
                                  query:
                                    description: >-
                                      PromQL, with $release, $incumbent, $pods, $app, $namespace and $cluster filled
                                      in.
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                                x-kubernetes-validations:
                                - message: "give a check exactly one of query, compare, http, job and helmTest: true"
                                  rule: "[has(self.query), has(self.compare), has(self.http), has(self.job), has(self.helmTest) && self.helmTest].exists_one(it, it)"
                                - fieldPath: .max
                                  message: a check with query or http needs min or max, and the other kinds take neither
                                  rule: (has(self.min) || has(self.max)) == (has(self.query) || has(self.http))
                                - fieldPath: .failureLimit
                                  message: >-
                                    a comparison allows for chance by itself; lower compare.falseAlarms in place of
                                    this
                                  rule: "!has(self.compare) || !has(self.failureLimit)"
                              maxItems: 16
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            clusters:
                              description: "The clusters that this step moves. Absent, and in the last step: all."
                              properties:
                                atOnce:
                                  description: "How many of them move at a time: a number or a percentage. It also holds in the last step."
                                  maximum: 1000000.0
                                  minimum: 1.0
                                  pattern: ^(100|[1-9][0-9]?)%$
                                  x-kubernetes-int-or-string: true
                                count:
                                  description: "Only the first so many of those: by name, and then those that join."
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 1.0
                                  type: integer
                                names:
                                  items:
                                    type: string
                                  type: array
                                regions:
                                  items:
                                    type: string
                                  type: array
                                selector:
                                  description: Kubernetes' label selector.
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              type: object
                            name:
                              description: Shown to people, and taken by `promote --to`.
                              type: string
                            traffic:
                              description: Relative weights.
                              properties:
                                contender:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                                incumbent:
                                  format: int32
                                  maximum: 2147483647.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - contender
                              - incumbent
                              type: object
                            weight:
                              description: "In place of capacity and traffic: the contender's percentage of both. The incumbent keeps all its pods until 100."
                              format: int32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give a step a weight from 0 to 100, or else both capacity and traffic
                            rule: >-
                              has(self.capacity) == has(self.traffic) && has(self.weight) !=
                              has(self.capacity)
                        minItems: 1
                        type: array
                      unreachable:
                        description: >-
                          Lets a step go on without clusters that are out of service. They catch up when
                          they return.
                        properties:
                          atMost:
                            description: "How many of the Release's clusters may be behind: a number or a percentage. Default 1."
                            maximum: 1000000.0
                            minimum: 0.0
                            pattern: ^(100|[1-9]?[0-9])%$
                            x-kubernetes-int-or-string: true
                          skipAfter:
                            description: How long a cluster has to be out of service before it is skipped.
                            pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                            type: string
                        required:
                        - skipAfter
                        type: object
                    required:
                    - steps
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .maxUnavailable
                      message: maxUnavailable counts only with maxSurge; give that too
                      rule: has(self.maxSurge) || !has(self.maxUnavailable)
                    - fieldPath: .maxSurge
                      message: with no surge, no pod could ever be replaced; raise maxSurge or maxUnavailable
                      rule: "!has(self.maxSurge) || !(string(self.maxSurge) in ['0', '0%']) || (has(self.maxUnavailable) && !(string(self.maxUnavailable) in ['0', '0%']))"
                  strategyRef:
                    description: "In place of `strategy`: a Strategy of this namespace, or else of the system namespace."
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  takeOver:
                    description: >-
                      The first Release in a cluster takes over the objects of the same names that
                      `kubectl apply` has made there.
                    type: boolean
                  traffic:
                    description: How traffic is moved, if not by pod count with the usual drain time.
                    properties:
                      drain:
                        description: >-
                          How long a pod is out of its Service before it is removed, in place of the
                          agent's --drain.
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      httpRoute:
                        description: >-
                          Splits requests by the weights of this Gateway API route, in the Application's
                          namespace.
                        properties:
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      overlap:
                        description: "How long new pods, or a route's new weights, are in use before old pods stop serving. Default: the drain time."
                        pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                        type: string
                      preview:
                        description: A way to the contender before it has any traffic.
                        properties:
                          headers:
                            description: Each route sends a request that has all of these to that Service.
                            items:
                              properties:
                                name:
                                  maxLength: 256
                                  pattern: ^[-A-Za-z0-9_.]+$
                                  type: string
                                value:
                                  description: Matched exactly.
                                  maxLength: 1024
                                  pattern: ^[!-~]+( [!-~]+)*$
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            maxItems: 8
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          of:
                            description: The chart's Service whose ports and pods it has. Needed if several are shifted.
                            maxLength: 63
                            type: string
                          service:
                            description: >-
                              The name of a Service that the agent makes. It leads to the contender, or else
                              to the incumbent.
                            maxLength: 63
                            pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - service
                        type: object
                      routes:
                        description: "In place of httpRoute: several routes, which all get the same weights."
                        items:
                          properties:
                            kind:
                              enum:
                              - HTTPRoute
                              - GRPCRoute
                              type: string
                            name:
                              description: In the Application's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - kind
                        - name
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .preview.headers
                      message: >-
                        only a gateway can read a header; name its route in traffic.routes, or remove
                        these
                      rule: >-
                        has(self.httpRoute) || has(self.routes) || !has(self.preview) ||
                        !has(self.preview.headers)
                    - fieldPath: .httpRoute
                      message: give httpRoute or routes, not both; list that route in routes too
                      rule: "!(has(self.httpRoute) && has(self.routes))"
                  updateLast:
                    description: The member of a StatefulSet that moves last, such as a database's primary.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  values:
                    description: The chart's values.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: >-
                      Values from each cluster's Secrets, or from other Applications' outputs there.
                      They win over `values`.
                    items:
                      properties:
                        application:
                          description: "In place of `secret`: another Application of the namespace, which then rolls out first."
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        key:
                          description: Of that Secret.
                          minLength: 1
                          type: string
                        output:
                          description: One of that Application's `outputs`.
                          maxLength: 63
                          minLength: 1
                          type: string
                        path:
                          description: >-
                            Where the text goes in the values, such as `db.password`. Write a dot within a
                            key as `\.`.
                          maxLength: 253
                          pattern: ^[^.\[\]]+(\.[^.\[\]]+)*$
                          type: string
                        secret:
                          description: In the Application's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: give secret and key, or else application and output
                        rule: >-
                          has(self.secret) == has(self.key) && has(self.application) == has(self.output)
                          && has(self.secret) != has(self.application)
                    type: array
                  workloads:
                    description: >-
                      Which objects of a Helm-style chart follow the steps, where the default is
                      wrong.
                    items:
                      description: How one object of a Helm-style chart rolls out, in place of the default.
                      properties:
                        kind:
                          enum:
                          - Deployment
                          - StatefulSet
                          - Service
                          - ConfigMap
                          - Secret
                          type: string
                        name:
                          description: As the chart renders it.
                          maxLength: 253
                          minLength: 1
                          type: string
                        rollout:
                          description: "InPlace: all Releases share it, and it changes when the contender takes a cluster over. Stepped: it follows the steps."
                          enum:
                          - InPlace
                          - Stepped
                          type: string
                      required:
                      - kind
                      - name
                      - rollout
                      type: object
                    maxItems: 64
                    type: array
                required:
                - chart
                - clusterRequirements
                type: object
                x-kubernetes-validations:
                - fieldPath: .replicas
                  message: give replicas or nodeSets, not both; each node set has its own replicas
                  rule: "!(has(self.replicas) && has(self.nodeSets))"
              targetStep:
                description: The step to reach, counted from 0.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
            required:
            - environment
            - targetStep
            type: object
            x-kubernetes-validations:
            - fieldPath: .environment.strategy
              message: >-
                a Release needs its steps; edit the Application's template, and mgmt makes the
                Release
              rule: has(self.environment.strategy)
          status:
            properties:
              achievedStep:
                description: The step that was last met in every cluster.
                properties:
                  name:
                    type: string
                  step:
                    format: int32
                    maximum: 2147483647.0
                    minimum: -2147483648.0
                    type: integer
                required:
                - name
                - step
                type: object
              checks:
                description: >-
                  The latest measurement of each check in each cluster, for the last step that
                  had any.
                items:
                  properties:
                    cluster:
                      type: string
                    comparison:
                      description: What a comparison has counted in this cluster.
                      properties:
                        counted:
                          description: The requests that the verdict rests on.
                          properties:
                            contender:
                              properties:
                                bad:
                                  format: int64
                                  type: integer
                                total:
                                  format: int64
                                  type: integer
                              type: object
                            incumbent:
                              properties:
                                bad:
                                  format: int64
                                  type: integer
                                total:
                                  format: int64
                                  type: integer
                              type: object
                          type: object
                        counters:
                          description: The last reading, from which the next interval is counted.
                          properties:
                            contender:
                              properties:
                                bad:
                                  format: int64
                                  type: integer
                                total:
                                  format: int64
                                  type: integer
                              type: object
                            incumbent:
                              properties:
                                bad:
                                  format: int64
                                  type: integer
                                total:
                                  format: int64
                                  type: integer
                              type: object
                          type: object
                        intervals:
                          description: How many intervals have been counted.
                          format: int32
                          maximum: 2147483647.0
                          minimum: -2147483648.0
                          type: integer
                        recent:
                          description: "The last intervals, oldest first: the contender's bad and total, then the incumbent's."
                          items:
                            items:
                              format: int64
                              type: integer
                            maxItems: 4
                            minItems: 4
                            type: array
                          type: array
                        streak:
                          description: "How many of the last ones were counted in a row. Below 0: how many were left out in a row."
                          format: int32
                          maximum: 2147483647.0
                          minimum: -2147483648.0
                          type: integer
                        within:
                          description: The same, that it is within the tolerance.
                          items:
                            format: double
                            type: number
                          maxItems: 5
                          minItems: 5
                          type: array
                        worse:
                          description: For each bet, the logarithm of the evidence that the contender is worse.
                          items:
                            format: double
                            type: number
                          maxItems: 5
                          minItems: 5
                          type: array
                      type: object
                    failures:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    measurements:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    message:
                      type: string
                    name:
                      type: string
                    recent:
                      description: The last values, oldest first. One with no data is empty.
                      items:
                        type: string
                      type: array
                    result:
                      enum:
                      - Wait
                      - Fail
                      - Pass
                      type: string
                    run:
                      description: The run of a job or a helmTest that the agent is asked for.
                      type: string
                    step:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    value:
                      description: >-
                        Of several series, the worst. Of a comparison, the contender's share of bad
                        requests here. Absent if there was no data.
                      type: string
                    visit:
                      description: Tells the visits to a step apart.
                      format: int64
                      type: integer
                    waitingSince:
                      description: Since when the result has been Wait.
                      format: date-time
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    step:
                      description: "In strategy conditions: the step that is pursued."
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              gates:
                description: The approvals that its steps and its Clusters ask for.
                items:
                  description: How far one approval has come.
                  properties:
                    approvers:
                      description: Who has approved.
                      items:
                        type: string
                      type: array
                    clusters:
                      description: The Clusters that ask for it. Absent if the step does.
                      items:
                        type: string
                      type: array
                    groups:
                      description: Those whose members may approve.
                      items:
                        type: string
                      type: array
                    missing:
                      description: How many more must. At 0 the gate is open.
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    step:
                      description: The step that it stands before.
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                  type: object
                type: array
              images:
                description: Those of its workloads, in any cluster.
                items:
                  type: string
                type: array
              observedGeneration:
                format: int64
                type: integer
              placements:
                description: The chosen clusters, and those that are being replaced.
                items:
                  description: The counts of a cluster that cannot be reached are the last that it gave.
                  properties:
                    autoscaled:
                      items:
                        description: What 100% means for an autoscaled Deployment.
                        properties:
                          component:
                            description: Its label `shipper-component`, if it has one.
                            type: string
                          replicas:
                            format: int32
                            maximum: 2147483647.0
                            minimum: -2147483648.0
                            type: integer
                        required:
                        - replicas
                        type: object
                      type: array
                    available:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    cluster:
                      type: string
                    deployments:
                      description: The names of its Deployments there.
                      items:
                        type: string
                      type: array
                    desired:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    inPlace:
                      description: All its workloads are updated in place, so it has no pods of its own.
                      type: boolean
                    incumbent:
                      description: >-
                        The Release that this one replaces there, and that an abort returns to. Absent
                        once it is complete.
                      type: string
                    outputs:
                      additionalProperties:
                        type: string
                      description: What the template's `outputs` are there.
                      type: object
                    pace:
                      description: Skipped, CatchingUp, WentBack or Queued. Absent while it moves with the fleet.
                      enum:
                      - Skipped
                      - CatchingUp
                      - WentBack
                      - Queued
                      type: string
                    ready:
                      type: boolean
                    region:
                      type: string
                    serving:
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    sets:
                      description: Node sets and StatefulSets.
                      items:
                        description: The pods of one node set, or of one StatefulSet.
                        properties:
                          available:
                            format: int32
                            maximum: 2147483647.0
                            minimum: -2147483648.0
                            type: integer
                          desired:
                            format: int32
                            maximum: 2147483647.0
                            minimum: -2147483648.0
                            type: integer
                          name:
                            type: string
                          otherPods:
                            description: The names of those that run another Release's.
                            items:
                              type: string
                            type: array
                          updated:
                            description: "Of a StatefulSet's members: those that run this Release's template."
                            format: int32
                            maximum: 2147483647.0
                            minimum: -2147483648.0
                            type: integer
                          updatedPods:
                            description: Their names.
                            items:
                              type: string
                            type: array
                        type: object
                      type: array
                    skipped:
                      description: The rollout has gone on without it, and it has yet to catch up.
                      type: boolean
                    step:
                      description: The step that was last met there.
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    traffic:
                      description: "Its percentage of the requests: by a route's weights if it has one, and else by the pods that serve."
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    unshifted:
                      description: It has no Service whose traffic is shifted, as with a worker.
                      type: boolean
                    valuesDigest:
                      description: Equal for clusters that got the same values. What Secrets hold is no part of it.
                      type: string
                  type: object
                type: array
              strategy:
                properties:
                  clusters:
                    items:
                      properties:
                        conditions:
                          items:
                            properties:
                              lastTransitionTime:
                                description: When `status` last changed.
                                format: date-time
                                type: string
                              message:
                                type: string
                              reason:
                                type: string
                              status:
                                description: True, False or Unknown.
                                type: string
                              step:
                                description: "In strategy conditions: the step that is pursued."
                                format: int32
                                maximum: 2147483647.0
                                minimum: -2147483648.0
                                type: integer
                              type:
                                type: string
                            required:
                            - status
                            - type
                            type: object
                          type: array
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  conditions:
                    description: The conditions of all clusters together.
                    items:
                      properties:
                        lastTransitionTime:
                          description: When `status` last changed.
                          format: date-time
                          type: string
                        message:
                          type: string
                        reason:
                          type: string
                        status:
                          description: True, False or Unknown.
                          type: string
                        step:
                          description: "In strategy conditions: the step that is pursued."
                          format: int32
                          maximum: 2147483647.0
                          minimum: -2147483648.0
                          type: integer
                        type:
                          type: string
                      required:
                      - status
                      - type
                      type: object
                    type: array
                  state:
                    description: What the Release waits for. Each is True, False or Unknown.
                    properties:
                      waitingForCapacity:
                        type: string
                      waitingForCommand:
                        type: string
                      waitingForInstallation:
                        type: string
                      waitingForTraffic:
                        type: string
                    type: object
                type: object
            type: object
        required:
        - spec
        title: Release
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: rolloutblocks.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - all
    - shipper
    kind: RolloutBlock
    plural: rolloutblocks
    shortNames:
    - rb
    singular: rolloutblock
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.message
      name: Message
      type: string
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .status.nextChange
      name: Next Change
      type: string
    - jsonPath: .spec.author.type
      name: Author Type
      priority: 1
      type: string
    - jsonPath: .spec.author.name
      name: Author Name
      priority: 1
      type: string
    - jsonPath: .status.overrides.application
      name: Overriding Applications
      priority: 1
      type: string
    - jsonPath: .status.overrides.release
      name: Overriding Releases
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Stops rollouts in its namespace, or everywhere if it is in
          rollout-blocks-global.
        properties:
          spec:
            properties:
              author:
                description: Who has made it.
                properties:
                  name:
                    type: string
                  type:
                    type: string
                required:
                - name
                - type
                type: object
              clusters:
                description: "It holds only the moves in these clusters, and denies no edit. Absent: all."
                properties:
                  names:
                    items:
                      type: string
                    type: array
                  regions:
                    items:
                      type: string
                    type: array
                  selector:
                    description: Kubernetes' label selector.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                type: object
              during:
                description: "It holds only in these spans. Absent: always."
                items:
                  description: Every week, every day, or once.
                  properties:
                    from:
                      description: "Such as `Fri 16:00`, `22:00` or `2027-12-23 08:00`. Absent, with a date in `to`: it has begun."
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          write a day or a date, a time of the 24-hour clock, or both, such as Fri 16:00
                          or 2027-12-23 08:00
                        rule: >-
                          self.matches('^
                          *((?i:(mon(day)?|tue(s(day)?)?|wed(nesday)?|thu(r(s(day)?)?)?|fri(day)?|sat(urday)?|sun(day)?)[.,]?)(
                          +(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00))?|[0-9]{4}-[0-9]{2}-[0-9]{2}((
                          +|T)(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00))?|(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)) *$')
                      - message: write a date that exists, as year-month-day, such as 2027-12-23
                        rule: "!self.matches('^ *[0-9]{4}-[0-9]{2}-[0-9]{2}') || timestamp(self.trim().substring(0, 10) + 'T00:00:00Z').getDate() > 0"
                    to:
                      description: Written like `from`. A day without a time counts to its end.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          write a day or a date, a time of the 24-hour clock, or both, such as Fri 16:00
                          or 2027-12-23 08:00
                        rule: >-
                          self.matches('^
                          *((?i:(mon(day)?|tue(s(day)?)?|wed(nesday)?|thu(r(s(day)?)?)?|fri(day)?|sat(urday)?|sun(day)?)[.,]?)(
                          +(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00))?|[0-9]{4}-[0-9]{2}-[0-9]{2}((
                          +|T)(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00))?|(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)) *$')
                      - message: write a date that exists, as year-month-day, such as 2027-12-23
                        rule: "!self.matches('^ *[0-9]{4}-[0-9]{2}-[0-9]{2}') || timestamp(self.trim().substring(0, 10) + 'T00:00:00Z').getDate() > 0"
                  required:
                  - to
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      write both ends alike, such as from Fri 16:00 to Mon 08:00, from 22:00 to
                      06:00, or from 2027-12-23 to 2028-01-02
                    rule: "has(self.from) ? self.from.contains('-') == self.to.contains('-') && self.from.matches('^ *[A-Za-z]') == self.to.matches('^ *[A-Za-z]') : self.to.contains('-')"
                  - message: >-
                      it ends before it begins; write it like from 2027-12-23 08:00 to 2028-01-02
                      17:00
                    rule: "!has(self.from) || !self.to.contains('-') || self.from.trim().replace('T', ' ') < self.to.trim().replace('T', ' ') + (self.to.contains(':') ? '' : '~')"
                maxItems: 64
                minItems: 1
                type: array
              message:
                description: Why rollouts are stopped.
                type: string
              timeZone:
                description: The zone whose clocks the spans go by, such as Europe/Amsterdam.
                maxLength: 64
                type: string
            required:
            - author
            - message
            type: object
            x-kubernetes-validations:
            - fieldPath: .timeZone
              message: during needs a timeZone, such as Europe/Amsterdam or UTC
              rule: has(self.timeZone) || !has(self.during)
            - fieldPath: .timeZone
              message: write the name of a time zone, such as Europe/Amsterdam or UTC
              rule: "!has(self.timeZone) || (self.timeZone.matches('^[A-Z]') && self.timeZone != 'Local' && timestamp('2027-01-01T00:00:00Z').getHours(self.timeZone) >= 0)"
          status:
            properties:
              active:
                description: Whether it holds now.
                type: boolean
              message:
                description: Says so if `during` cannot be read. It then holds always.
                type: string
              nextChange:
                description: When it next begins or ends.
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
              overrides:
                description: >-
                  The objects that override the block, as sorted and comma-joined
                  `namespace/name`.
                properties:
                  application:
                    type: string
                  release:
                    type: string
                type: object
            type: object
        required:
        - spec
        title: RolloutBlock
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: clusters.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: Cluster
    plural: clusters
    shortNames:
    - cl
    singular: cluster
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An application cluster. Its credential is the Secret of the same name in the
          system namespace.
        properties:
          spec:
            properties:
              allowedNamespaces:
                description: "The namespaces whose Applications may be placed here, with `*` and `?`. Absent or empty: all."
                items:
                  maxLength: 63
                  pattern: ^[-a-z0-9*?]+$
                  type: string
                type: array
              apiMaster:
                description: >-
                  The URL of the cluster's API server. Through a tunnel, only the name that its
                  certificate must have.
                type: string
              approval:
                description: Every Release needs it for the first step that covers this Cluster.
                properties:
                  count:
                    description: How many people must approve, besides whoever changed the template. Default 1.
                    format: int32
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                  groups:
                    description: "Each must be in one of these groups, as the API server knows them. Absent: anyone who may edit the Release."
                    items:
                      type: string
                    type: array
                type: object
              capabilities:
                description: What `clusterRequirements.capabilities` asks for.
                items:
                  type: string
                type: array
              connection:
                description: Who opens the connection. `mgmt clusters join` sets it. Default Direct.
                enum:
                - Direct
                - Tunnel
                type: string
              maxRollouts:
                description: "How many Applications may be moving here at once. The others queue. Absent: any number."
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              prometheus:
                description: >-
                  Where the checks for this cluster are run. `mgmt` must be able to reach it, or
                  with a tunnel the agent.
                properties:
                  headers:
                    additionalProperties:
                      type: string
                    description: >-
                      Sent with each query, such as Mimir's X-Scope-OrgID. They are no place for a
                      secret.
                    type: object
                  secretRef:
                    description: The Secret with its login or its CA, in the system namespace.
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: What comes before /api/v1/query.
                    pattern: ^https?://[^/@\s]+(/\S*)?$
                    type: string
                required:
                - url
                type: object
              region:
                description: What `clusterRequirements.regions` asks for.
                type: string
              scheduler:
                description: How it is chosen.
                properties:
                  drain:
                    description: >-
                      Also moves those that are placed here, each once another cluster has been
                      filled for it.
                    type: boolean
                  identity:
                    description: >-
                      Give a new cluster an old one's name here, and it attracts the same
                      Applications.
                    type: string
                  unschedulable:
                    description: Keeps new Releases away. Those that are placed here stay.
                    type: boolean
                  weight:
                    description: >-
                      The cluster's share of its region's Applications, relative to the others.
                      Default 100.
                    format: int32
                    maximum: 2147483647.0
                    minimum: -2147483648.0
                    type: integer
                type: object
              sources:
                description: The services that http checks may ask.
                items:
                  properties:
                    name:
                      description: What a check's http.source says.
                      maxLength: 63
                      minLength: 1
                      type: string
                    secretRef:
                      description: >-
                        A Secret in the system namespace. Each key is sent as a header, but for ca.crt,
                        tls.crt and tls.key.
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    url:
                      description: A check may GET anything below this.
                      pattern: ^https?://[^/@\s?#]+(/[^\s?#]*)?$
                      type: string
                  required:
                  - name
                  - url
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspended:
                description: >-
                  Every rollout skips it, and what runs there stays. It catches up once this is
                  cleared.
                type: boolean
              values:
                description: Values for every chart that is placed here. An Application's own win.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: >-
                  Values from Secrets in each Application's namespace there. They win over the
                  Cluster's `values` only.
                items:
                  properties:
                    application:
                      description: "In place of `secret`: another Application of the namespace, which then rolls out first."
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    key:
                      description: Of that Secret.
                      minLength: 1
                      type: string
                    output:
                      description: One of that Application's `outputs`.
                      maxLength: 63
                      minLength: 1
                      type: string
                    path:
                      description: >-
                        Where the text goes in the values, such as `db.password`. Write a dot within a
                        key as `\.`.
                      maxLength: 253
                      pattern: ^[^.\[\]]+(\.[^.\[\]]+)*$
                      type: string
                    secret:
                      description: In the Application's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: give secret and key, or else application and output
                    rule: >-
                      has(self.secret) == has(self.key) && has(self.application) == has(self.output)
                      && has(self.secret) != has(self.application)
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: a Cluster's values can come only from Secrets; give secret and key
                  rule: self.all(it, has(it.secret))
            required:
            - apiMaster
            - region
            type: object
          status:
            properties:
              agentFeatures:
                description: What the agent can do that older ones cannot.
                items:
                  type: string
                type: array
              agentVersion:
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    step:
                      description: "In strategy conditions: the step that is pursued."
                      format: int32
                      maximum: 2147483647.0
                      minimum: -2147483648.0
                      type: integer
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              inService:
                description: True while the cluster is reachable and its agent runs.
                type: boolean
              kubernetesVersion:
                type: string
              observedGeneration:
                format: int64
                type: integer
              token:
                description: >-
                  Of the token with which `mgmt` reaches the API server. Absent if it does not
                  expire.
                properties:
                  expiresAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  issuedAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - expiresAt
                - issuedAt
                type: object
              tunnelCredential:
                description: Of the credential with which the agent opens its tunnel, as it last said.
                properties:
                  expiresAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  issuedAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - expiresAt
                - issuedAt
                type: object
            type: object
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: strategies.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: Strategy
    plural: strategies
    singular: strategy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Steps that Applications name in strategyRef. Each Release gets a copy, so an
          edit changes no rollout.
        properties:
          spec:
            properties:
              maxSurge:
                description: |-
                  How many pods a cluster may run beyond the full count on the way to a step: a number or a percentage.
                  Absent: the contender grows to its step before the incumbent shrinks.
                maximum: 1000000.0
                minimum: 0.0
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              maxUnavailable:
                description: "With maxSurge: how many pods a cluster may lack of the full count. Default 0."
                maximum: 1000000.0
                minimum: 0.0
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              onFailure:
                description: "What a failed check or a missed deadline leads to: Pause, the default, or Abort."
                enum:
                - Pause
                - Abort
                type: string
              progressDeadline:
                description: The Release fails if its step is not met, or a check has no data, for this long.
                pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                type: string
              steps:
                description: In order, numbered from 0. Meeting the last completes the Release.
                items:
                  properties:
                    advanceAfter:
                      description: "How long after it is achieved the step is left. Absent: a person has to go on."
                      pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                      type: string
                    approval:
                      description: Needed to enter this step.
                      properties:
                        count:
                          description: How many people must approve, besides whoever changed the template. Default 1.
                          format: int32
                          maximum: 16.0
                          minimum: 1.0
                          type: integer
                        groups:
                          description: "Each must be in one of these groups, as the API server knows them. Absent: anyone who may edit the Release."
                          items:
                            type: string
                          type: array
                      type: object
                    capacity:
                      description: Percentages of the replica count that each Release's chart renders.
                      properties:
                        contender:
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                        incumbent:
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                      required:
                      - contender
                      - incumbent
                      type: object
                    checks:
                      description: What has to pass, in each cluster of the step, before it is left.
                      items:
                        properties:
                          compare:
                            description: >-
                              Fails if the contender's share of bad requests is worse than the incumbent's,
                              over all clusters of the step.
                            properties:
                              bad:
                                description: >-
                                  PromQL for a counter of bad requests, with no rate(). It is run for each
                                  Release, with its own $pods and $release.
                                minLength: 1
                                type: string
                              falseAlarms:
                                description: >-
                                  The highest chance that a contender within the tolerance fails the step.
                                  Default 0.01.
                                exclusiveMinimum: true
                                format: double
                                maximum: 0.5
                                minimum: 0.0
                                type: number
                              tolerance:
                                description: "The contender may be worse by this share of all requests: 0.002 allows 1.2% beside 1%."
                                exclusiveMaximum: true
                                exclusiveMinimum: true
                                format: double
                                maximum: 1.0
                                minimum: 0.0
                                type: number
                              total:
                                description: The same for all requests.
                                minLength: 1
                                type: string
                            required:
                            - bad
                            - tolerance
                            - total
                            type: object
                          failureLimit:
                            description: How many failed measurements a cluster may have in the step. Default 0.
                            format: int32
                            maximum: 2147483647.0
                            minimum: 0.0
                            type: integer
                          helmTest:
                            description: The chart's tests have to succeed in each cluster.
                            type: boolean
                          http:
                            description: Asks one of the Cluster's sources for a number.
                            properties:
                              jsonPath:
                                description: "Where the answer has its numbers, as kubectl writes it: {.data.value}"
                                maxLength: 1024
                                pattern: ^\{[^{}]+\}$
                                type: string
                              path:
                                description: What follows the source's url in a GET, with the same variables as a query.
                                maxLength: 4096
                                pattern: ^/
                                type: string
                              source:
                                description: The name of an entry in the Cluster's sources.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - jsonPath
                            - path
                            - source
                            type: object
                          interval:
                            description: >-
                              Between measurements, or before a failed test is run again. Default 30s, and at
                              least 1s.
                            pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                            type: string
                          job:
                            description: The spec of a Job, which has to succeed in each cluster.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          max:
                            description: A value above this fails.
                            format: double
                            type: number
                          min:
                            description: A value below this fails.
                            format: double
                            type: number
                          name:
                            description: Names it in statuses.
                            maxLength: 63
                            minLength: 1
                            type: string
                          onNoData:
                            description: "What no answer, an empty one or NaN counts as: Wait, the default, Fail or Pass. A server's own error never passes."
                            enum:
                            - Wait
                            - Fail
                            - Pass
                            type: string
                          query:
                            description: >-
                              PromQL, with $release, $incumbent, $pods, $app, $namespace and $cluster filled
                              in.
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: "give a check exactly one of query, compare, http, job and helmTest: true"
                          rule: "[has(self.query), has(self.compare), has(self.http), has(self.job), has(self.helmTest) && self.helmTest].exists_one(it, it)"
                        - fieldPath: .max
                          message: a check with query or http needs min or max, and the other kinds take neither
                          rule: (has(self.min) || has(self.max)) == (has(self.query) || has(self.http))
                        - fieldPath: .failureLimit
                          message: >-
                            a comparison allows for chance by itself; lower compare.falseAlarms in place of
                            this
                          rule: "!has(self.compare) || !has(self.failureLimit)"
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    clusters:
                      description: "The clusters that this step moves. Absent, and in the last step: all."
                      properties:
                        atOnce:
                          description: "How many of them move at a time: a number or a percentage. It also holds in the last step."
                          maximum: 1000000.0
                          minimum: 1.0
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                        count:
                          description: "Only the first so many of those: by name, and then those that join."
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          type: integer
                        names:
                          items:
                            type: string
                          type: array
                        regions:
                          items:
                            type: string
                          type: array
                        selector:
                          description: Kubernetes' label selector.
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    name:
                      description: Shown to people, and taken by `promote --to`.
                      type: string
                    traffic:
                      description: Relative weights.
                      properties:
                        contender:
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                        incumbent:
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          type: integer
                      required:
                      - contender
                      - incumbent
                      type: object
                    weight:
                      description: "In place of capacity and traffic: the contender's percentage of both. The incumbent keeps all its pods until 100."
                      format: int32
                      maximum: 100.0
                      minimum: 0.0
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give a step a weight from 0 to 100, or else both capacity and traffic
                    rule: >-
                      has(self.capacity) == has(self.traffic) && has(self.weight) !=
                      has(self.capacity)
                minItems: 1
                type: array
              unreachable:
                description: >-
                  Lets a step go on without clusters that are out of service. They catch up when
                  they return.
                properties:
                  atMost:
                    description: "How many of the Release's clusters may be behind: a number or a percentage. Default 1."
                    maximum: 1000000.0
                    minimum: 0.0
                    pattern: ^(100|[1-9]?[0-9])%$
                    x-kubernetes-int-or-string: true
                  skipAfter:
                    description: How long a cluster has to be out of service before it is skipped.
                    pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                    type: string
                required:
                - skipAfter
                type: object
            required:
            - steps
            type: object
            x-kubernetes-validations:
            - fieldPath: .maxUnavailable
              message: maxUnavailable counts only with maxSurge; give that too
              rule: has(self.maxSurge) || !has(self.maxUnavailable)
            - fieldPath: .maxSurge
              message: with no surge, no pod could ever be replaced; raise maxSurge or maxUnavailable
              rule: "!has(self.maxSurge) || !(string(self.maxSurge) in ['0', '0%']) || (has(self.maxUnavailable) && !(string(self.maxUnavailable) in ['0', '0%']))"
        required:
        - spec
        title: SharedStrategy
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: journals.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: Journal
    plural: journals
    singular: journal
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Who or what did what to the Application of the same name. Written by mgmt, and
          shown by `mgmt log`.
        properties:
          spec:
            properties:
              entries:
                description: The latest 200, oldest first.
                items:
                  properties:
                    cluster:
                      description: Comma-joined, if there are several.
                      type: string
                    event:
                      description: One word for what has happened.
                      type: string
                    id:
                      description: Grows from entry to entry.
                      format: int64
                      type: integer
                    images:
                      items:
                        type: string
                      type: array
                    message:
                      type: string
                    reason:
                      description: A condition's reason, or what a person gave with -m.
                      type: string
                    release:
                      type: string
                    step:
                      description: The step's name.
                      type: string
                    time:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    unsent:
                      description: The namespaces whose receivers have yet to be told of it.
                      items:
                        type: string
                      type: array
                    user:
                      description: >-
                        Who did it, as the API server names them. Absent for what `mgmt` has done or
                        found.
                      type: string
                  type: object
                type: array
              seen:
                additionalProperties:
                  type: string
                description: "By object: hashes of what is true of it and has been entered."
                type: object
            type: object
        required:
        - spec
        title: Journal
        type: object
    served: true
    storage: true
{{- end }}
