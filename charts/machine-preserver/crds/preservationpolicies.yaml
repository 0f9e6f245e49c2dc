# Written by config/generate.sh. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
    machine-preserver.io/keep: "true"
  name: preservationpolicies.machine-preserver.io
spec:
  group: machine-preserver.io
  names:
    kind: PreservationPolicy
    plural: preservationpolicies
    shortNames:
    - ppol
    singular: preservationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pools
      name: Pools
      type: string
    - jsonPath: .spec.timeout
      name: Timeout
      type: string
    - jsonPath: .spec.autoPreserveMax
      name: Auto
      type: integer
    - jsonPath: .status.holds
      name: Holds
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .status.conditions[?(@.type=="Frozen")].status
      name: Frozen
      type: string
    - jsonPath: .status.conditions[?(@.type=="Overridden")].status
      name: Overridden
      type: string
    - jsonPath: .status.conditions[?(@.type=="Matched")].status
      name: Matched
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Says how the machines of some pools are held.
        properties:
          spec:
            description: >-
              Settings for some pools, or for all. A key that is left out comes from a weaker
              source, or is the default.
            properties:
              autoPreserveMax:
                description: >-
                  How many failed machines are held unasked, across all zones. Default 1 if
                  timeout or failureConditions is set, else 0.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              budget:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^[0-9]+([.][0-9]+)?(m|[kMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                description: "A limit on all of a pool's holds together: machines, cpu, memory or an extended resource. The strictest written value wins."
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: >-
                    a budget counts machines, cpu, memory, and extended resources such as
                    nvidia.com/gpu
                  rule: self.all(k, k in ['machines', 'cpu', 'memory'] || k.contains('/'))
              cordonedMax:
                description: How many nodes are held unasked because a person cordoned them. Default 0.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              drain:
                description: >-
                  How a failed held node is drained. auto evicts, and deletes a stuck pod if no
                  volume could then have two writers. evict deletes none, and force all. Default
                  auto.
                enum:
                - auto
                - evict
                - force
                - never
                type: string
              expiryWarning:
                description: >-
                  How long before a hold's deadline a Warning Event is raised. 0s raises none.
                  Default 2h.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a length with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                  rule: >-
                    self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                    *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$')
                - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                  rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
              failedAfter:
                description: >-
                  How long a node must be not ready to have failed, where no pool manager
                  declares failure. Default 5m.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a length with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                  rule: >-
                    self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                    *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$')
                - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                  rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
              failureConditions:
                description: >-
                  Other node conditions that count as a failure, such as those of
                  node-problem-detector.
                items:
                  description: A node condition that counts as a failure.
                  properties:
                    for:
                      description: How long the condition must have had that status. Default 0s.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                        rule: >-
                          self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                          *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$')
                      - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                        rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
                    status:
                      description: The status that means failure, in quotes. Default "True".
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The condition's type.
                      maxLength: 316
                      minLength: 1
                      type: string
                  required:
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: "this condition is True on every healthy node, so all would count as failed: write status: \"False\""
                    rule: "!(self.type in [\"EtcdIsVoter\", \"Ready\", \"KernelReady\", \"ContainerRuntimeReady\", \"NetworkingReady\", \"StorageReady\", \"AcceleratedHardwareReady\"]) || (has(self.status) ? self.status : 'True') != 'True'"
                  - message: "this condition is False on every healthy node, so all would count as failed: write status: \"True\""
                    rule: "!(self.type in [\"MemoryPressure\", \"DiskPressure\", \"PIDPressure\", \"NetworkUnavailable\", \"KernelDeadlock\", \"ReadonlyFilesystem\", \"CorruptDockerOverlay2\", \"FrequentUnregisterNetDevice\", \"FrequentKubeletRestart\", \"FrequentDockerRestart\", \"FrequentContainerdRestart\", \"KubeletUnhealthy\", \"ContainerRuntimeUnhealthy\", \"XfsShutdown\", \"CperHardwareErrorFatal\", \"ReadOnlyRootFileSystem\", \"ResourceExhausted\", \"ClusterNetworkProblem\", \"HostNetworkProblem\", \"KubeletProblem\", \"ContainerRuntimeProblem\", \"FilesystemCorruptionProblem\"] || self.type.matches('(Problem|Pressure|Unhealthy|Unavailable|Error|Failure|Restart|Scheduled)$')) || (has(self.status) ? self.status : 'True') != 'False'"
                maxItems: 32
                type: array
              frozen:
                description: >-
                  Do not repair, drain or end running holds, except for a teardown. No other
                  field can change while this is true.
                type: boolean
              maxReplacements:
                description: |-
                  How many held machines may be detached and replaced. Further ones count as replicas, and can be displaced.
                  Unwritten, it is autoPreserveMax + 3 for requests from the pool's template, and limits no other hold.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              maxTimeout:
                description: >-
                  The longest a hold may last, from its start. The strictest written value wins.
                  Default 14d.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                  rule: >-
                    self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                    *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$') && self.matches('[1-9]')
                - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                  rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
              nodeMarks:
                description: >-
                  Labels and annotations that a Node has for as long as it is held, such as
                  another repairer's opt-out.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 256
                      type: string
                    description: Each annotation with its value, in quotes.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must look like example.com/name, and may not be one of
                        machine-preserver's own
                      rule: >-
                        self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                        !k.startsWith('machine-preserver.io/') && !k.startsWith('node.machine.sapcloud.io/preserve'))
                  labels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Each label with its value, in quotes.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must look like example.com/name, and may not be one of
                        machine-preserver's own
                      rule: >-
                        self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                        !k.startsWith('machine-preserver.io/') && !k.startsWith('node.machine.sapcloud.io/preserve'))
                type: object
              owner:
                description: >-
                  The owner of the holds that a failure or a cordon starts, for alert routes and
                  for history. A request's own owner wins.
                maxLength: 253
                minLength: 1
                type: string
              paused:
                description: Start no automatic holds. Running holds and requests go on.
                type: boolean
              pools:
                description: "The pools that this policy is for. Left out: every pool."
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              recoveryGrace:
                description: How long a failed machine must be healthy to have recovered. Default 10m.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a length with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                  rule: >-
                    self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                    *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$')
                - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                  rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
              timeout:
                description: The length of a hold that names none. Default 72h.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d
                  rule: >-
                    self.matches(r'(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})?
                    *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$') && self.matches('[1-9]')
                - message: "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
                  rule: "!self.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')"
            type: object
            x-kubernetes-validations:
            - message: >-
                autoPreserveMax cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.autoPreserveMax) ? has(oldSelf.autoPreserveMax) && self.autoPreserveMax == oldSelf.autoPreserveMax : !has(oldSelf.autoPreserveMax))"
            - message: budget cannot change while the policy is frozen, or in the write that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.budget) ? has(oldSelf.budget) && self.budget == oldSelf.budget : !has(oldSelf.budget))"
            - message: >-
                cordonedMax cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.cordonedMax) ? has(oldSelf.cordonedMax) && self.cordonedMax == oldSelf.cordonedMax : !has(oldSelf.cordonedMax))"
            - message: drain cannot change while the policy is frozen, or in the write that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.drain) ? has(oldSelf.drain) && self.drain == oldSelf.drain : !has(oldSelf.drain))"
            - message: >-
                expiryWarning cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.expiryWarning) ? has(oldSelf.expiryWarning) && self.expiryWarning == oldSelf.expiryWarning : !has(oldSelf.expiryWarning))"
            - message: >-
                failedAfter cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.failedAfter) ? has(oldSelf.failedAfter) && self.failedAfter == oldSelf.failedAfter : !has(oldSelf.failedAfter))"
            - message: >-
                failureConditions cannot change while the policy is frozen, or in the write
                that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.failureConditions) ? has(oldSelf.failureConditions) && self.failureConditions == oldSelf.failureConditions : !has(oldSelf.failureConditions))"
            - message: >-
                maxReplacements cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.maxReplacements) ? has(oldSelf.maxReplacements) && self.maxReplacements == oldSelf.maxReplacements : !has(oldSelf.maxReplacements))"
            - message: >-
                maxTimeout cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.maxTimeout) ? has(oldSelf.maxTimeout) && self.maxTimeout == oldSelf.maxTimeout : !has(oldSelf.maxTimeout))"
            - message: >-
                nodeMarks cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.nodeMarks) ? has(oldSelf.nodeMarks) && self.nodeMarks == oldSelf.nodeMarks : !has(oldSelf.nodeMarks))"
            - message: owner cannot change while the policy is frozen, or in the write that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.owner) ? has(oldSelf.owner) && self.owner == oldSelf.owner : !has(oldSelf.owner))"
            - message: paused cannot change while the policy is frozen, or in the write that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.paused) ? has(oldSelf.paused) && self.paused == oldSelf.paused : !has(oldSelf.paused))"
            - message: pools cannot change while the policy is frozen, or in the write that freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.pools) ? has(oldSelf.pools) && self.pools == oldSelf.pools : !has(oldSelf.pools))"
            - message: >-
                recoveryGrace cannot change while the policy is frozen, or in the write that
                freezes it
              rule: "!has(self.frozen) || !self.frozen || (has(self.recoveryGrace) ? has(oldSelf.recoveryGrace) && self.recoveryGrace == oldSelf.recoveryGrace : !has(oldSelf.recoveryGrace))"
            - message: >-
                timeout cannot change while the policy is frozen, or in the write that freezes
                it
              rule: "!has(self.frozen) || !self.frozen || (has(self.timeout) ? has(oldSelf.timeout) && self.timeout == oldSelf.timeout : !has(oldSelf.timeout))"
          status:
            description: What is in force for the pools that this policy is for.
            nullable: true
            properties:
              conditions:
                description: Valid, Paused, Frozen, Overridden, Matched and Effective.
                items:
                  description: A condition of the policy.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Its type.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failureConditions:
                default: []
                description: >-
                  For each of this policy's failureConditions, how many nodes of these pools
                  match it now.
                items:
                  description: One of the failureConditions.
                  properties:
                    nodes:
                      description: How many nodes have that status, for however long.
                      format: int32
                      type: integer
                    status:
                      description: The status that means failure.
                      type: string
                    type:
                      description: The condition's type.
                      type: string
                  required:
                  - nodes
                  - status
                  - type
                  type: object
                type: array
              holds:
                description: How many holds are running in these pools.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this describes.
                format: int64
                type: integer
              pools:
                description: Each pool that has machines.
                items:
                  description: One pool.
                  properties:
                    automatic:
                      description: How many count against autoPreserveMax.
                      format: int32
                      type: integer
                    cordoned:
                      description: How many count against cordonedMax.
                      format: int32
                      type: integer
                    detached:
                      description: How many machines count against maxReplacements.
                      format: int32
                      type: integer
                    holds:
                      description: How many holds are running.
                      format: int32
                      type: integer
                    name:
                      description: Its name.
                      type: string
                    settings:
                      description: The settings in force.
                      items:
                        description: A setting in force.
                        properties:
                          key:
                            description: Its key.
                            type: string
                          source:
                            description: "Where it comes from: policy/NAME, pool annotation, pool manager or default."
                            type: string
                          value:
                            description: Its value.
                            type: string
                        required:
                        - key
                        - source
                        - value
                        type: object
                      type: array
                  required:
                  - automatic
                  - cordoned
                  - detached
                  - holds
                  - name
                  - settings
                  type: object
                type: array
            required:
            - conditions
            - holds
            - observedGeneration
            - pools
            type: object
        required:
        - spec
        title: PreservationPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
