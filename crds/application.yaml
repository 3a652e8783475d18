---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: installationtargets.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: InstallationTarget
    plural: installationtargets
    shortNames:
    - it
    singular: installationtarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Operational")].status
      name: Operational
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The chart that one Release installs in this cluster. Written by mgmt.
        properties:
          spec:
            properties:
              canOverride:
                description: Whether the objects that Releases share take this Release's form.
                type: boolean
              chart:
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
              chartDigest:
                description: >-
                  The SHA-256 that the chart's archive must have. For Git, the commit and
                  whatever else is fetched for it.
                type: string
              chartSecretRef:
                description: As in the Application.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: string
                type: array
              dataMayBeIn:
                description: >-
                  Other clusters that may hold the Application's data. While there is one, no
                  first StatefulSet with claims starts.
                items:
                  type: string
                type: array
              drift:
                description: As in the Application.
                enum:
                - Ignore
                - Repair
                type: string
              layers:
                description: Merged over `values`, in order.
                items:
                  properties:
                    from:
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
                    values:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              layout:
                description: What the template and the overrides come to in one cluster.
                properties:
                  nodeSets:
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
                    type: array
                  patches:
                    description: In the order in which they apply.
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
                    type: array
                  primaryWorkload:
                    type: string
                  replicas:
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  schedulers:
                    description: In the order in which they apply.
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
                    type: array
                  takeOver:
                    type: boolean
                  updateLast:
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
                  workloads:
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
                    type: array
                type: object
              leaveData:
                description: It may drop a StatefulSet that has claims.
                type: boolean
              memberPercent:
                description: "The share of each StatefulSet's members that run this Release's template. Absent: none is moved."
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
              nodePercent:
                description: >-
                  The share of each DaemonSet's nodes that run this Release's template before it
                  takes the cluster over.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
              once:
                description: The hooks that run in one cluster only, and where.
                properties:
                  hooks:
                    description: As `hooks.once` of the Release.
                    items:
                      type: string
                    type: array
                  runs:
                    description: Those that a cluster has reached.
                    items:
                      properties:
                        cluster:
                          description: The cluster that runs it.
                          type: string
                        run:
                          description: "`pre`, `post` or a rollback's event, a slash, and the hook's name."
                          type: string
                        state:
                          enum:
                          - Here
                          - Elsewhere
                          - Done
                          type: string
                      required:
                      - cluster
                      - run
                      - state
                      type: object
                    type: array
                required:
                - hooks
                type: object
              outputs:
                description: As in the Release.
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
                type: array
              phase:
                description: |-
                  For a Helm-style chart: LastStep, from when it takes the cluster over, updates what keeps its name; Arrived also runs the post hooks,
                  and Retired removes what no other Release renders.
                enum:
                - LastStep
                - Arrived
                - Retired
                type: string
              uninstall:
                description: Tells the janitor to remove what this Release installed.
                type: boolean
              upgrade:
                description: >-
                  The cluster had an incumbent when this target was made, so the chart renders as
                  an upgrade.
                type: boolean
              values:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - canOverride
            - chart
            type: object
          status:
            properties:
              awaitsTakeover:
                description: >-
                  What `helm install` made runs here, and needs targets so that it can be the
                  incumbent.
                type: boolean
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
              images:
                description: Those of its workloads.
                items:
                  type: string
                type: array
              inventory:
                description: Present if the chart is of Helm style.
                properties:
                  components:
                    description: >-
                      The Deployments that each Release has a copy of, by their label
                      `shipper-component`.
                    items:
                      type: string
                    type: array
                  daemonSets:
                    description: The DaemonSets whose nodes move in steps.
                    items:
                      type: string
                    type: array
                  services:
                    description: The Services that are shifted.
                    items:
                      type: string
                    type: array
                  stateful:
                    description: Some StatefulSet has claims.
                    type: boolean
                  statefulSets:
                    description: The StatefulSets whose members move in steps.
                    items:
                      type: string
                    type: array
                type: object
              members:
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
              observedGeneration:
                format: int64
                type: integer
              once:
                properties:
                  done:
                    description: The runs that have succeeded here.
                    items:
                      type: string
                    type: array
                  reached:
                    description: The run that this cluster has reached, and may not start.
                    type: string
                type: object
              outputs:
                additionalProperties:
                  type: string
                description: The outputs that have a value, by name.
                type: object
              rightsNeeded:
                description: >-
                  The roles and bindings that would give the deployer all that the chart needs,
                  as a List.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tests:
                description: The runs that job and helmTest checks have asked for.
                items:
                  properties:
                    check:
                      type: string
                    message:
                      description: What it waits for, or the end of the log of the pod that has failed.
                      type: string
                    run:
                      type: string
                    state:
                      enum:
                      - Running
                      - Passed
                      - Failed
                      - NoTests
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: InstallationTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitytargets.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: CapacityTarget
    plural: capacitytargets
    shortNames:
    - ct
    singular: capacitytarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Operational")].status
      name: Operational
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The share of its replicas that one Release runs in this cluster. Written by
          mgmt.
        properties:
          spec:
            properties:
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              inherited:
                description: "While this cluster is filled to replace another: the least that 100% means."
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
              percent:
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
              provisional:
                description: "While set, `percent` is a lower bound: the agent adds pods and removes none."
                type: boolean
              totalReplicaCount:
                description: "What 100% means. Absent: the count that the chart renders in this cluster."
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
            required:
            - percent
            type: object
          status:
            properties:
              achievedPercent:
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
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
              availableReplicas:
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
              deployments:
                description: The names of the Release's Deployments.
                items:
                  type: string
                type: array
              desiredReplicas:
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              nodeSets:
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
              observedGeneration:
                format: int64
                type: integer
              provenReplicas:
                description: |-
                  How many of the desired replicas have been available together. Below `desiredReplicas`, the
                  Release is still growing; at it, unavailable pods have failed since.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              replicas:
                description: The pods that exist or are about to, without those that are terminating.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              sadPods:
                description: Up to five pods that are not ready.
                items:
                  properties:
                    condition:
                      description: The pod's first condition that is False.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containers:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    initContainers:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    name:
                      type: string
                  required:
                  - condition
                  - name
                  type: object
                type: array
              totalReplicas:
                description: What 100% means.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
            type: object
        required:
        - spec
        title: CapacityTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: traffictargets.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: TrafficTarget
    plural: traffictargets
    shortNames:
    - tt
    singular: traffictarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Operational")].status
      name: Operational
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The share of its Application's traffic that one Release gets in this cluster.
          Written by mgmt.
        properties:
          spec:
            properties:
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              provisional:
                description: "While set, the weights are not final: the agent adds pods to the Service and takes none out."
                type: boolean
              traffic:
                description: As in the Release.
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
              weight:
                description: Relative to the weights of the Application's other TrafficTargets.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
            required:
            - weight
            type: object
          status:
            properties:
              achievedTraffic:
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              clusters:
                description: Written by Shipper 0.10; ignored.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
              observedGeneration:
                format: int64
                type: integer
              pods:
                description: The Release's pods that this status was worked out from.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              selectedPods:
                description: The Release's pods that the Service selects or still lists.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              servingPods:
                description: Those that are ready endpoints.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
            type: object
        required:
        - spec
        title: TrafficTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicademands.shipper.booking.com
spec:
  group: shipper.booking.com
  names:
    categories:
    - shipper
    kind: ReplicaDemand
    plural: replicademands
    singular: replicademand
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The pods that an autoscaler asks for during a step, for all Releases together.
          Written by the agent.
        properties:
          spec:
            properties:
              replicas:
                description: What 100% means. The autoscaler sets it.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              selector:
                description: The pods that carry the load, as a label selector.
                type: string
              template:
                description: The pods' containers, from whose environment KEDA reads a trigger's settings.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - selector
            type: object
          status:
            properties:
              replicas:
                description: Follows spec.replicas, since autoscalers divide by it.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
            type: object
        required:
        - spec
        title: ReplicaDemand
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .spec.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
