# Written by config/generate.sh. Do not edit.
usualSubjects:
  gardener: "system:serviceaccount:placeholder-namespace:machine-controller-manager"
  cluster-api: "system:serviceaccount:capi-system:capi-manager"
  karpenter: "system:serviceaccount:kube-system:karpenter"
  nodes: ""
---
usedBy: [gardener/control, gardener/target, gardener/target-kube-system, cluster-api/control, cluster-api/target, cluster-api/target-kube-system, karpenter/control, karpenter/target, karpenter/target-kube-system, nodes/control, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: clock
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.clock
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-clock
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "true"
---
usedBy: [gardener/control, gardener/target, gardener/target-kube-system, cluster-api/control, cluster-api/target, cluster-api/target-kube-system, karpenter/control, karpenter/target, karpenter/target-kube-system, nodes/control, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: clock
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.clock
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: placeholder-prefix.clock
  validationActions:
  - Deny
---
usedBy: [gardener/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.deletion
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' || ((request.userInfo.username in
      ['system:serviceaccount:placeholder-home:placeholder-manager'] ||
      request.userInfo.groups.exists(g, 'group:' + g in
      ['system:serviceaccount:placeholder-home:placeholder-manager'])))
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    resourceRules:
    - apiGroups:
      - machine.sapcloud.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - machines
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.deletion
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this machine is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!((dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '') != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '')) && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(((dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '') != '' ? (dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '') : (dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Unknown', 'CrashLoopBackOff', 'InPlaceUpdateFailed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this machine is unhealthy and has a when-failed request"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && !((dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '') != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : '')) && [string((dyn(oldObject).?status.?currentStatus.?phase.orValue('') in ['Failed'] ? string(dyn(oldObject).?status.?currentStatus.?lastUpdateTime.orValue('')) : ''))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration('5m'))))"
    message: "machine-preserver: this machine has failed, and waits up to 5m for a verdict"
    reason: Forbidden
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.deletion
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: placeholder-prefix.deletion
  validationActions:
  - Deny
---
usedBy: [gardener/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.machine-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager']))) && dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})))"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    resourceRules:
    - apiGroups:
      - machine.sapcloud.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - machines
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.machine-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.requestResource.check('delete').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.machine-requests
spec:
  policyName: placeholder-prefix.machine-requests
  validationActions:
  - Deny
---
usedBy: [gardener/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-machine
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "true"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    objectSelector:
      matchLabels:
        machine-preserver.io/preserved: "true"
    resourceRules:
    - apiGroups:
      - machine.sapcloud.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - machines
  validations:
  - expression: "false"
    message: "machine-preserver: this is held for debugging. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it"
    messageExpression: "'machine-preserver: this is held for debugging' + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')).matches(r'^[\\pL\\pN@:._ -]{1,63}$') ? ' by ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')) : '') + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')).matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') ? ' until ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')) : '') + '. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it'"
    reason: Forbidden
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-machine
spec:
  policyName: placeholder-prefix.held-machine
  validationActions:
  - Warn
  - Audit
---
usedBy: [gardener/control, gardener/target, gardener/target-kube-system, cluster-api/control, cluster-api/target, cluster-api/target-kube-system, karpenter/control, karpenter/target, karpenter/target-kube-system, nodes/control, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: keep
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.keep
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:') && !request.userInfo.username.startsWith('gardener.cloud:')"
    name: applies
  matchConstraints:
    objectSelector:
      matchLabels:
        machine-preserver.io/keep: "true"
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - namespaces
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - customresourcedefinitions
  validations:
  - expression: "false"
    message: "machine-preserver: case files, evidence or policies would be deleted with this, so it stays. To delete them too, first remove its label machine-preserver.io/keep"
    reason: Forbidden
---
usedBy: [gardener/control, gardener/target, gardener/target-kube-system, cluster-api/control, cluster-api/target, cluster-api/target-kube-system, karpenter/control, karpenter/target, karpenter/target-kube-system, nodes/control, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: keep
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.keep
spec:
  policyName: placeholder-prefix.keep
  validationActions:
  - Deny
---
usedBy: [gardener/control, karpenter/control, nodes/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: removal
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.removal
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "!('meta.helm.sh/release-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || 'helm.sh/hook' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))) && ((request.resource.group == 'apps' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/namespace'].orValue('')) == 'placeholder-namespace' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/cluster-name'].orValue('')) == '') || (dyn(oldObject).metadata.name in ['placeholder-prefix.control', 'placeholder-prefix.target', 'placeholder-prefix.evidence']) || (request.resource.resource == 'serviceaccounts' && request.namespace == 'placeholder-namespace' && dyn(oldObject).metadata.name == 'machine-preserver') || (request.resource.resource == 'namespaces' && dyn(oldObject).metadata.name == 'placeholder-namespace' && !request.userInfo.username.startsWith('system:serviceaccount:')))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - deployments
      - daemonsets
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - serviceaccounts
      - namespaces
    - apiGroups:
      - rbac.authorization.k8s.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - roles
      - rolebindings
      - clusterroles
      - clusterrolebindings
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: >-
      dyn(params).metadata.?annotations[?'machine-preserver.io/has-holds'].orValue('') != 'true'
    message: "machine-preserver: machines are still held, and without this nothing would end their holds or delete their VMs. `kubectl preserve list` shows them. Release them, or run `machine-preserver cleanup`, and then delete again. To keep the holds instead, apply everything again, since the guard may be gone. To delete this anyway, first run: kubectl delete validatingadmissionpolicybinding placeholder-prefix.removal"
    reason: Forbidden
---
usedBy: [gardener/control, karpenter/control, nodes/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: removal
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.removal
spec:
  paramRef:
    name: machine-preserver
    namespace: placeholder-namespace
    parameterNotFoundAction: Allow
  policyName: placeholder-prefix.removal
  validationActions:
  - Deny
---
usedBy: [gardener/control, gardener/target, gardener/target-kube-system, cluster-api/control, cluster-api/target, cluster-api/target-kube-system, karpenter/control, karpenter/target, karpenter/target-kube-system, nodes/control, nodes/target, nodes/target-kube-system]
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
rules:
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - machines.machine.sapcloud.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - extensions.gardener.cloud
  resourceNames:
  - placeholder-namespace
  resources:
  - clusters
  verbs:
  - list
  - watch
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: placeholder-prefix.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-home
rules:
- apiGroups:
  - ""
  resourceNames:
  - placeholder-manager
  resources:
  - serviceaccounts
  verbs:
  - get
---
usedBy: [gardener/control, cluster-api/control, karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-home
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-namespace
rules:
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies/status
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - machine-preserver
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machinesets
  verbs:
  - list
  - watch
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machinedeployments
  verbs:
  - list
  - watch
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machinesets/finalizers
  verbs:
  - update
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machines/status
  verbs:
  - patch
---
usedBy: [gardener/control, cluster-api/control, karpenter/control, nodes/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.operator
  namespace: placeholder-namespace
rules:
- apiGroups:
  - machine.sapcloud.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.scale-down
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' ||
      (dyn(object).spec.?taints.orValue([]).exists(t, t.key in ["ToBeDeletedByClusterAutoscaler"]) &&
      !dyn(oldObject).spec.?taints.orValue([]).exists(t, t.key in ["ToBeDeletedByClusterAutoscaler"]) &&
      !has(dyn(oldObject).metadata.deletionTimestamp))
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - nodes
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.scale-down
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this node is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !((dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'].orValue('').trim() != '' ? dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))['machine-preserver.io/preserve'] : dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'].orValue('')).trim().lowerAscii() in ['now', 'true'] && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('armed') == 'armed') || [dyn(oldObject).metadata.?managedFields.orValue([]).filter(m, m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:machine-preserver.io/preserve'].hasValue() || m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:node.machine.sapcloud.io/preserve'].hasValue())].all(w, size(w) > 0 && w.all(m, [string(m.?time.orValue(''))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, t + duration('72h') <= timestamp(dyn(params).spec.renewTime)))))"
    message: "machine-preserver: this node has a request to be held now"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !dyn(oldObject).?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True' && c.?lastTransitionTime.orValue(null) != null && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(c.lastTransitionTime)].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this node is not ready and has a when-failed request"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.scale-down
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: placeholder-prefix.scale-down
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager'])) || request.userInfo.username == 'system:serviceaccount:kube-system:machine-controller-manager') && (dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || (('system:nodes' in request.userInfo.groups || 'gardener.cloud:node-agents' in request.userInfo.groups || request.userInfo.username == 'system:serviceaccount:kube-system:gardener-node-agent') && ('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))))))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.node-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || !(('system:nodes' in request.userInfo.groups || 'gardener.cloud:node-agents' in request.userInfo.groups || request.userInfo.username == 'system:serviceaccount:kube-system:gardener-node-agent')) || (dyn(object).metadata.?annotations.orValue({}).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || (k in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[k] == dyn(object).metadata.?annotations.orValue({})[k])) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || k in dyn(object).metadata.?annotations.orValue({})) && ['machine-preserver.io/preserved', 'machine-preserver.io/collector'].all(k, dyn(object).metadata.?labels.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?k]))"
    message: "machine-preserver: a kubelet may not change a request or the state of a hold"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !(('system:nodes' in request.userInfo.groups || 'gardener.cloud:node-agents' in request.userInfo.groups || request.userInfo.username == 'system:serviceaccount:kube-system:gardener-node-agent')) || !('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))) || (dyn(object).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) == dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) && (dyn(object).?spec.?unschedulable.orValue(false) || !dyn(oldObject).?spec.?unschedulable.orValue(false) || 'machine-preserver.io/program-cordon' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))))"
    message: "machine-preserver: a kubelet may not uncordon its held node or change its Preserved condition"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/order-signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/order-signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-requests
spec:
  policyName: placeholder-prefix.node-requests
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-node
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "true"
    name: applies
  matchConstraints:
    objectSelector:
      matchLabels:
        machine-preserver.io/preserved: "true"
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - nodes
  validations:
  - expression: "false"
    message: "machine-preserver: this is held for debugging. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it"
    messageExpression: "'machine-preserver: this is held for debugging' + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')).matches(r'^[\\pL\\pN@:._ -]{1,63}$') ? ' by ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')) : '') + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')).matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') ? ' until ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')) : '') + '. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it'"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-node
spec:
  policyName: placeholder-prefix.held-node
  validationActions:
  - Warn
  - Audit
---
usedBy: [gardener/target, cluster-api/target, karpenter/target, nodes/target]
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: case-file
    app.kubernetes.io/name: machine-preserver
    machine-preserver.io/keep: "true"
    pod-security.kubernetes.io/enforce: privileged
  name: placeholder-cases
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: evidence
    app.kubernetes.io/name: machine-preserver
    machine-preserver.io/keep: "true"
  name: evidences.machine-preserver.io
spec:
  group: machine-preserver.io
  names:
    kind: Evidence
    plural: evidences
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What is kept of a failed machine, as a gzipped tar in base64. Read it with
          `kubectl preserve collect`.
        properties:
          archive:
            type: string
        type: object
    served: true
    storage: true
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: evidence
    app.kubernetes.io/name: machine-preserver
    machine-preserver.io/keep: "true"
  name: collectorkeys.machine-preserver.io
spec:
  group: machine-preserver.io
  names:
    kind: CollectorKey
    plural: collectorkeys
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A private key, in hex, with which a caller proves to a collector that it may
          ask.
        properties:
          seed:
            type: string
        type: object
    served: true
    storage: true
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.notes
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      (dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver' && dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/component'].orValue('') == 'case-file') || (authorizer.requestResource.check('add-only-notes').allowed() && !authorizer.requestResource.check('update').allowed())
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-cases
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - configmaps
  validations:
  - expression: "!(dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver' && dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/component'].orValue('') == 'case-file') || dyn(object).?data.orValue({}).all(k, !k.startsWith('note.') || (k in dyn(oldObject).?data.orValue({}) && dyn(oldObject).?data.orValue({})[k] == dyn(object).?data.orValue({})[k]) || string(dyn(object).?data.orValue({})[k]).startsWith(request.userInfo.username + '\\n'))"
    message: "machine-preserver: a note must begin with the name of the user who adds it"
    reason: Forbidden
  - expression: "!(authorizer.requestResource.check('add-only-notes').allowed() && !authorizer.requestResource.check('update').allowed()) || (dyn(object).?binaryData == dyn(oldObject).?binaryData && dyn(object).?immutable == dyn(oldObject).?immutable && dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels && dyn(object).metadata.?annotations == dyn(oldObject).metadata.?annotations && dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences && dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers && (dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver' && dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/component'].orValue('') == 'case-file') && dyn(oldObject).?data.orValue({}).all(k, k in dyn(object).?data.orValue({}) && dyn(object).?data.orValue({})[k] == dyn(oldObject).?data.orValue({})[k]) && dyn(object).?data.orValue({}).all(k, k in dyn(oldObject).?data.orValue({}) || (k.startsWith('note.') && size(bytes(string(dyn(object).?data.orValue({})[k]))) <= 5120)) && size(dyn(object).?data.orValue({}).filter(k, k.startsWith('note.'))) <= 100)"
    message: "machine-preserver: your role may only add notes to a case file, 100 at most"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.notes
spec:
  policyName: placeholder-prefix.notes
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collectors
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      authorizer.requestResource.check('reach-only-collectors').allowed() &&
      !authorizer.requestResource.check('update').allowed()
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-cases
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CONNECT
      resources:
      - pods/proxy
  validations:
  - expression: request.name.startsWith('machine-preserver-collector-')
    message: "machine-preserver: your role reaches only the collectors"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collectors
spec:
  policyName: placeholder-prefix.collectors
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.steps
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.userInfo.username ==
      'system:serviceaccount:placeholder-account:machine-preserver'
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-cases
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - jobs
  validations:
  - expression: >-
      string(dyn(object).metadata.?labels[?'machine-preserver.io/step'].orValue(''))
      != '' &&
      authorizer.group('').resource('podtemplates').namespace(request.namespace).name(string(dyn(object).metadata.?labels[?'machine-preserver.io/step'].orValue(''))).check('get').allowed()
    message: "machine-preserver: the controller may create Jobs only for its steps"
    reason: Forbidden
  - expression: >-
      dyn(object).spec.?activeDeadlineSeconds.orValue(0) == 600 &&
      dyn(object).spec.parallelism == 1 && dyn(object).spec.?completions.orValue(0) == 1 &&
      !dyn(object).spec.?manualSelector.orValue(false)
    message: "machine-preserver: a step is one pod, for a limited time"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.steps
spec:
  policyName: placeholder-prefix.steps
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.step-templates
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.userInfo.username ==
      'system:serviceaccount:placeholder-account:machine-preserver'
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-cases
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - "*"
      operations:
      - CREATE
      resources:
      - jobs
  paramKind:
    apiVersion: v1
    kind: PodTemplate
  validations:
  - expression: dyn(object).spec.template.spec == dyn(params).template.spec
    message: "machine-preserver: a step's pod must be just as its PodTemplate says"
    reason: Forbidden
  - expression: >-
      dyn(object).spec.template.?metadata.?labels.orValue({}).all(k, k in
      ['controller-uid', 'job-name', 'batch.kubernetes.io/controller-uid',
      'batch.kubernetes.io/job-name'] || k in dyn(params).template.?metadata.?labels.orValue({})) &&
      dyn(params).template.?metadata.?labels.orValue({}).all(k, k in ['controller-uid',
      'job-name', 'batch.kubernetes.io/controller-uid', 'batch.kubernetes.io/job-name'] || (k
      in dyn(object).spec.template.?metadata.?labels.orValue({}) &&
      dyn(object).spec.template.?metadata.?labels.orValue({})[k] ==
      dyn(params).template.?metadata.?labels.orValue({})[k]))
    message: "machine-preserver: a step's pod must be just as its PodTemplate says"
    reason: Forbidden
  - expression: >-
      dyn(object).spec.template.?metadata.?annotations.orValue({}).all(k,
      k.startsWith('step.machine-preserver.io/') || k in
      dyn(params).template.?metadata.?annotations.orValue({})) && dyn(params).template.?metadata.?annotations.orValue({}).all(k,
      k.startsWith('step.machine-preserver.io/') || (k in
      dyn(object).spec.template.?metadata.?annotations.orValue({}) &&
      dyn(object).spec.template.?metadata.?annotations.orValue({})[k] == dyn(params).template.?metadata.?annotations.orValue({})[k]))
    message: "machine-preserver: a step's pod must be just as its PodTemplate says"
    reason: Forbidden
---
usedBy: [gardener/target, gardener/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.step-templates.step-placeholder-step
spec:
  matchResources:
    objectSelector:
      matchLabels:
        machine-preserver.io/step: placeholder-step
  paramRef:
    name: placeholder-step
    namespace: placeholder-cases
    parameterNotFoundAction: Deny
  policyName: placeholder-prefix.step-templates
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: step-keeper
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.step-keeper
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-clock
      resources:
      - events
  paramKind:
    apiVersion: v1
    kind: PodTemplate
  validations:
  - expression: "true"
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  finalizers:
  - machine-preserver.io/needed-by-the-next-install
  labels:
    app.kubernetes.io/component: step-keeper
    app.kubernetes.io/name: machine-preserver-keeper
  name: placeholder-prefix.step-keeper
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: placeholder-prefix.step-keeper
  validationActions:
  - Deny
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.evidence
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.evidence
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: placeholder-prefix.evidence
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.evidence
  namespace: placeholder-cases
rules:
- apiGroups:
  - machine-preserver.io
  resources:
  - evidences
  verbs:
  - get
  - list
  - create
  - delete
- apiGroups:
  - machine-preserver.io
  resources:
  - collectorkeys
  verbs:
  - create
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - pods/proxy
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/proxy
  verbs:
  - reach-only-collectors
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - placeholder-prefix.keys.orders
  resources:
  - collectorkeys
  verbs:
  - get
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - placeholder-prefix.keys.logs
  resources:
  - collectorkeys
  verbs:
  - get
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - placeholder-prefix.keys.volumes
  resources:
  - collectorkeys
  verbs:
  - get
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.evidence
  namespace: placeholder-cases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.evidence
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: keep-logs
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.keep-logs
rules:
- apiGroups:
  - ""
  resources:
  - pods/log
  verbs:
  - get
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: keep-logs
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.keep-logs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: placeholder-prefix.keep-logs
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, gardener/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.step-placeholder-step
  namespace: placeholder-cases
rules:
- apiGroups:
  - ""
  resourceNames:
  - placeholder-step
  resources:
  - podtemplates
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - create
---
usedBy: [gardener/target, gardener/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.step-placeholder-step
  namespace: placeholder-cases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.step-placeholder-step
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collector
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - pods/log
  verbs:
  - get
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collector
  namespace: placeholder-cases
rules:
- apiGroups:
  - machine-preserver.io
  resources:
  - evidences
  verbs:
  - get
  - list
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - placeholder-prefix.keys.logs
  resources:
  - collectorkeys
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods/proxy
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods/proxy
  verbs:
  - reach-only-collectors
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.volumes
  namespace: placeholder-cases
rules:
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - placeholder-prefix.keys.volumes
  resources:
  - collectorkeys
  verbs:
  - get
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-logs
rules:
- apiGroups:
  - ""
  resources:
  - nodes/proxy
  verbs:
  - get
---
usedBy: [gardener/target, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: placeholder-prefix.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [gardener/target, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, cluster-api/target, karpenter/target, nodes/target]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
  namespace: placeholder-cases
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - create
  - patch
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - placeholder-prefix.heartbeat
  resources:
  - leases
  verbs:
  - get
  - patch
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
  namespace: placeholder-cases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [gardener/target, gardener/target-kube-system, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.user
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies
  verbs:
  - list
---
usedBy: [gardener/target, cluster-api/target, cluster-api/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.user
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [gardener/target, cluster-api/target, karpenter/target, nodes/target]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.user
  namespace: placeholder-cases
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - add-only-notes
---
usedBy: [gardener/target, cluster-api/target, karpenter/target, nodes/target]
apiVersion: v1
kind: ResourceQuota
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collector-pods
  namespace: placeholder-cases
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
    - operator: In
      scopeName: PriorityClass
      values:
      - system-node-critical
---
usedBy: [gardener/target, gardener/target-kube-system, karpenter/target, karpenter/target-kube-system, nodes/target, nodes/target-kube-system]
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    argocd.argoproj.io/sync-wave: "1"
    resources.gardener.cloud/skip-health-check: "true"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
    machine-preserver.io/cluster-name: ""
    machine-preserver.io/namespace: placeholder-namespace
  name: machine-preserver-collector-placeholder-namespace
  namespace: placeholder-cases
spec:
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: collector
      app.kubernetes.io/name: machine-preserver-collector
      machine-preserver.io/cluster-name: ""
      machine-preserver.io/namespace: placeholder-namespace
  template:
    metadata:
      annotations:
        machine-preserver.io/keys: placeholder-prefix.keys
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/name: machine-preserver-collector
        machine-preserver.io/cluster-name: ""
        machine-preserver.io/namespace: placeholder-namespace
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - collector
        - --node=$(NODE)
        - --kubelet-dir=/placeholder-kubelet
        - --listen=:8097
        env:
        - name: NODE
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: placeholder-image
        name: collector
        ports:
        - containerPort: 8097
          name: collector
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: "0"
            memory: "0"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - DAC_OVERRIDE
            - FOWNER
            - SYS_CHROOT
            - SYSLOG
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 0
          runAsUser: 0
          seLinuxOptions:
            type: spc_t
          seccompProfile:
            type: RuntimeDefault
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /host
          mountPropagation: HostToContainer
          name: host
          readOnly: true
        - mountPath: /host/var/log
          mountPropagation: HostToContainer
          name: logs
          readOnly: false
        - mountPath: /host/placeholder-kubelet
          mountPropagation: HostToContainer
          name: kubelet
          readOnly: false
        - mountPath: /keys
          name: keys
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        machine-preserver.io/collector: placeholder-namespace
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 2
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /
          type: Directory
        name: host
      - hostPath:
          path: /var/log
          type: Directory
        name: logs
      - hostPath:
          path: /placeholder-kubelet
          type: Directory
        name: kubelet
      - configMap:
          name: placeholder-prefix.keys
        name: keys
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 100%
---
usedBy: [gardener/target-kube-system, cluster-api/target-kube-system, karpenter/target-kube-system, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.own-objects
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.userInfo.username ==
      'system:serviceaccount:placeholder-account:machine-preserver' || (request.resource.resource == 'configmaps' &&
      !authorizer.requestResource.check('update').allowed() &&
      authorizer.requestResource.check('write-only-case-files').allowed())
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kube-system
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - configmaps
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - leases
  validations:
  - expression: >-
      (oldObject == null ||
      (dyn(oldObject).metadata.name.matches('^machine-preserver([.-]|$)|-[0-9]{8}-[0-9]{6}-[0-9a-f]{4}([.-]|$)') &&
      dyn(oldObject).metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver')) && (object ==
      null ||
      (dyn(object).metadata.name.matches('^machine-preserver([.-]|$)|-[0-9]{8}-[0-9]{6}-[0-9a-f]{4}([.-]|$)') &&
      dyn(object).metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver'))
    message: "machine-preserver: in kube-system, its roles may change only its own objects"
    reason: Forbidden
---
usedBy: [gardener/target-kube-system, cluster-api/target-kube-system, karpenter/target-kube-system, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.own-objects
spec:
  policyName: placeholder-prefix.own-objects
  validationActions:
  - Deny
---
usedBy: [gardener/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [gardener/target-kube-system, cluster-api/target-kube-system, karpenter/target-kube-system, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - create
  - patch
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - placeholder-prefix.heartbeat
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - write-only-case-files
---
usedBy: [gardener/target-kube-system, cluster-api/target-kube-system, karpenter/target-kube-system, nodes/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.user
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - add-only-notes
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - write-only-case-files
---
usedBy: [gardener/target-kube-system, karpenter/target-kube-system, nodes/target-kube-system]
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collector-pods
  namespace: kube-system
spec:
  egress:
  - {}
  ingress:
  - ports:
    - port: 8097
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/component: collector
      app.kubernetes.io/name: machine-preserver-collector
      machine-preserver.io/cluster-name: ""
      machine-preserver.io/namespace: placeholder-namespace
  policyTypes:
  - Ingress
  - Egress
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.deletion
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' || ((request.userInfo.username in
      ['system:serviceaccount:placeholder-home:placeholder-manager'] ||
      request.userInfo.groups.exists(g, 'group:' + g in
      ['system:serviceaccount:placeholder-home:placeholder-manager'])))
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    objectSelector:
      matchLabels:
        cluster.x-k8s.io/cluster-name: placeholder-cluster
    resourceRules:
    - apiGroups:
      - cluster.x-k8s.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - machines
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.deletion
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || ('cluster.x-k8s.io/control-plane' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || 'cluster.x-k8s.io/pool-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this machine is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || ('cluster.x-k8s.io/control-plane' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || 'cluster.x-k8s.io/pool-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')) != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(''))) && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')) != '' ? (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')) : (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'NodeHealthy' && c.status != 'True' && has(dyn(oldObject).status.nodeRef)).map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(''))))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this machine is unhealthy and has a when-failed request"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || ('cluster.x-k8s.io/control-plane' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || 'cluster.x-k8s.io/pool-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && !((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')) != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(''))) && [string((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'HealthCheckSucceeded' && c.status == 'False').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration('5m'))))"
    message: "machine-preserver: this machine has failed, and waits up to 5m for a verdict"
    reason: Forbidden
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.machine-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager']))) && dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})))"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    objectSelector:
      matchLabels:
        cluster.x-k8s.io/cluster-name: placeholder-cluster
    resourceRules:
    - apiGroups:
      - cluster.x-k8s.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - machines
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.machine-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.requestResource.check('delete').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.adoption
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || ((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager'])) && 'machine-preserver.io/detached' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})))"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    objectSelector:
      matchLabels:
        cluster.x-k8s.io/cluster-name: placeholder-cluster
    resourceRules:
    - apiGroups:
      - cluster.x-k8s.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - machines
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.adoption
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: >-
      request.resource.resource == 'events' ||
      dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)) ||
      !dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
    message: "machine-preserver: this machine is detached from its set while it is held"
    reason: Forbidden
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.adoption
spec:
  policyName: placeholder-prefix.adoption
  validationActions:
  - Deny
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-machine
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "true"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: placeholder-namespace
    objectSelector:
      matchLabels:
        machine-preserver.io/preserved: "true"
    resourceRules:
    - apiGroups:
      - cluster.x-k8s.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - machines
  validations:
  - expression: "false"
    message: "machine-preserver: this is held for debugging. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it"
    messageExpression: "'machine-preserver: this is held for debugging' + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')).matches(r'^[\\pL\\pN@:._ -]{1,63}$') ? ' by ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')) : '') + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')).matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') ? ' until ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')) : '') + '. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it'"
    reason: Forbidden
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: removal
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.removal
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "!('meta.helm.sh/release-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || 'helm.sh/hook' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))) && ((request.resource.group == 'apps' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/namespace'].orValue('')) == 'placeholder-namespace' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/cluster-name'].orValue('')) == 'placeholder-cluster') || (dyn(oldObject).metadata.name in ['placeholder-prefix.control', 'placeholder-prefix.target', 'placeholder-prefix.evidence']) || (request.resource.resource == 'serviceaccounts' && request.namespace == 'placeholder-namespace' && dyn(oldObject).metadata.name == 'machine-preserver') || (request.resource.resource == 'namespaces' && dyn(oldObject).metadata.name == 'placeholder-namespace' && !request.userInfo.username.startsWith('system:serviceaccount:')))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - deployments
      - daemonsets
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - serviceaccounts
      - namespaces
    - apiGroups:
      - rbac.authorization.k8s.io
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - roles
      - rolebindings
      - clusterroles
      - clusterrolebindings
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: >-
      dyn(params).metadata.?annotations[?'machine-preserver.io/has-holds'].orValue('') != 'true'
    message: "machine-preserver: machines are still held, and without this nothing would end their holds or delete their VMs. `kubectl preserve list` shows them. Release them, or run `machine-preserver cleanup`, and then delete again. To keep the holds instead, apply everything again, since the guard may be gone. To delete this anyway, first run: kubectl delete validatingadmissionpolicybinding placeholder-prefix.removal"
    reason: Forbidden
---
usedBy: [cluster-api/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: removal
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.removal
spec:
  paramRef:
    name: machine-preserver-placeholder-cluster
    namespace: placeholder-namespace
    parameterNotFoundAction: Allow
  policyName: placeholder-prefix.removal
  validationActions:
  - Deny
---
usedBy: [cluster-api/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
rules:
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
---
usedBy: [cluster-api/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-namespace
rules:
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies/status
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - machine-preserver-placeholder-cluster
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinesets
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedrainrules
  verbs:
  - list
---
usedBy: [cluster-api/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.operator
  namespace: placeholder-namespace
rules:
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager']))) && (dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || ('system:nodes' in request.userInfo.groups && ('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))))))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.node-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || (dyn(object).metadata.?annotations.orValue({}).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || (k in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[k] == dyn(object).metadata.?annotations.orValue({})[k])) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || k in dyn(object).metadata.?annotations.orValue({})) && ['machine-preserver.io/preserved', 'machine-preserver.io/collector'].all(k, dyn(object).metadata.?labels.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?k]))"
    message: "machine-preserver: a kubelet may not change a request or the state of a hold"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || !('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))) || (dyn(object).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) == dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) && (dyn(object).?spec.?unschedulable.orValue(false) || !dyn(oldObject).?spec.?unschedulable.orValue(false) || 'machine-preserver.io/program-cordon' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))))"
    message: "machine-preserver: a kubelet may not uncordon its held node or change its Preserved condition"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/order-signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/order-signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: >-
    placeholder-prefix.step-templates.step-placeholder-step
spec:
  matchResources:
    objectSelector:
      matchLabels:
        machine-preserver.io/step: placeholder-step
  paramRef:
    name: placeholder-step
    namespace: placeholder-cases
    parameterNotFoundAction: Deny
  policyName: placeholder-prefix.step-templates
  validationActions:
  - Deny
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: >-
    placeholder-prefix.step-placeholder-step
  namespace: placeholder-cases
rules:
- apiGroups:
  - ""
  resourceNames:
  - placeholder-step
  resources:
  - podtemplates
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - create
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: step
    app.kubernetes.io/name: machine-preserver
  name: >-
    placeholder-prefix.step-placeholder-step
  namespace: placeholder-cases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: >-
    placeholder-prefix.step-placeholder-step
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.target
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
---
usedBy: [cluster-api/target, cluster-api/target-kube-system]
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    argocd.argoproj.io/sync-wave: "1"
    resources.gardener.cloud/skip-health-check: "true"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
    machine-preserver.io/cluster-name: placeholder-cluster
    machine-preserver.io/namespace: placeholder-namespace
  name: machine-preserver-collector-placeholder-namespace-placeholder-cluster
  namespace: placeholder-cases
spec:
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: collector
      app.kubernetes.io/name: machine-preserver-collector
      machine-preserver.io/cluster-name: placeholder-cluster
      machine-preserver.io/namespace: placeholder-namespace
  template:
    metadata:
      annotations:
        machine-preserver.io/keys: placeholder-prefix.keys
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/name: machine-preserver-collector
        machine-preserver.io/cluster-name: placeholder-cluster
        machine-preserver.io/namespace: placeholder-namespace
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - collector
        - --node=$(NODE)
        - --kubelet-dir=/placeholder-kubelet
        - --listen=:8097
        env:
        - name: NODE
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: placeholder-image
        name: collector
        ports:
        - containerPort: 8097
          name: collector
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: "0"
            memory: "0"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - DAC_OVERRIDE
            - FOWNER
            - SYS_CHROOT
            - SYSLOG
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 0
          runAsUser: 0
          seLinuxOptions:
            type: spc_t
          seccompProfile:
            type: RuntimeDefault
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /host
          mountPropagation: HostToContainer
          name: host
          readOnly: true
        - mountPath: /host/var/log
          mountPropagation: HostToContainer
          name: logs
          readOnly: false
        - mountPath: /host/placeholder-kubelet
          mountPropagation: HostToContainer
          name: kubelet
          readOnly: false
        - mountPath: /keys
          name: keys
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        machine-preserver.io/collector: placeholder-cluster
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 2
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /
          type: Directory
        name: host
      - hostPath:
          path: /var/log
          type: Directory
        name: logs
      - hostPath:
          path: /placeholder-kubelet
          type: Directory
        name: kubelet
      - configMap:
          name: placeholder-prefix.keys
        name: keys
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 100%
---
usedBy: [cluster-api/target-kube-system]
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.collector-pods
  namespace: kube-system
spec:
  egress:
  - {}
  ingress:
  - ports:
    - port: 8097
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/component: collector
      app.kubernetes.io/name: machine-preserver-collector
      machine-preserver.io/cluster-name: placeholder-cluster
      machine-preserver.io/namespace: placeholder-namespace
  policyTypes:
  - Ingress
  - Egress
---
usedBy: [karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.deletion
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' || ((request.userInfo.username in
      ['system:serviceaccount:placeholder-home:placeholder-manager',
      'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter',
      'group:eks:managed'] || request.userInfo.groups.exists(g, 'group:' + g in
      ['system:serviceaccount:placeholder-home:placeholder-manager',
      'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter', 'group:eks:managed'])))
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - nodeclaims
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.deletion
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this machine is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue(''))) != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue('')))) && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue(''))) != '' ? (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue(''))) : (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'].orValue(''))))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this machine is unhealthy and has a when-failed request"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || has(dyn(oldObject).metadata.deletionTimestamp) || (dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'force-deletion'].orValue('') == 'True') || !(!('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && !((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue(''))) != '' && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/verdict'].orValue('') == (dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue('')))) && [string((dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'DisruptionReason' && c.status == 'True' && c.?reason.orValue('') == 'Unhealthy').map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'karpenter.sh/nodeclaim-termination-timestamp'].orValue(''))))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration('5m'))))"
    message: "machine-preserver: this machine has failed, and waits up to 5m for a verdict"
    reason: Forbidden
---
usedBy: [karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.machine-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager', 'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter', 'group:eks:managed'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager', 'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter', 'group:eks:managed']))) && dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodeclaims
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.machine-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.requestResource.check('delete').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [karpenter/control]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.held-machine
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "true"
    name: applies
  matchConstraints:
    objectSelector:
      matchLabels:
        machine-preserver.io/preserved: "true"
    resourceRules:
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - "*"
      operations:
      - DELETE
      resources:
      - nodeclaims
  validations:
  - expression: "false"
    message: "machine-preserver: this is held for debugging. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it"
    messageExpression: "'machine-preserver: this is held for debugging' + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')).matches(r'^[\\pL\\pN@:._ -]{1,63}$') ? ' by ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'].orValue('')) : '') + (string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')).matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') ? ' until ' + string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')) : '') + '. This is only a warning: the deletion goes ahead, ends the hold, and can destroy the VM with all that is on it'"
    reason: Forbidden
---
usedBy: [karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
rules:
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
  - watch
---
usedBy: [karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
usedBy: [karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: placeholder-prefix.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
---
usedBy: [karpenter/control, nodes/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.control
  namespace: placeholder-namespace
rules:
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - machine-preserver.io
  resources:
  - preservationpolicies/status
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - machine-preserver
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
usedBy: [karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.operator
rules:
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - get
  - list
  - watch
  - patch
---
usedBy: [karpenter/control]
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.operator
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
usedBy: [karpenter/target, karpenter/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.scale-down
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' ||
      (dyn(object).spec.?taints.orValue([]).exists(t, t.key in ["karpenter.sh/disrupted"]) &&
      !dyn(oldObject).spec.?taints.orValue([]).exists(t, t.key in ["karpenter.sh/disrupted"]) &&
      !has(dyn(oldObject).metadata.deletionTimestamp))
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - nodes
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.scale-down
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this node is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !((dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'].orValue('').trim() != '' ? dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))['machine-preserver.io/preserve'] : dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'].orValue('')).trim().lowerAscii() in ['now', 'true'] && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('armed') == 'armed') || [dyn(oldObject).metadata.?managedFields.orValue([]).filter(m, m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:machine-preserver.io/preserve'].hasValue() || m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:node.machine.sapcloud.io/preserve'].hasValue())].all(w, size(w) > 0 && w.all(m, [string(m.?time.orValue(''))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, t + duration('72h') <= timestamp(dyn(params).spec.renewTime)))))"
    message: "machine-preserver: this node has a request to be held now"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !dyn(oldObject).?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True' && c.?lastTransitionTime.orValue(null) != null && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(c.lastTransitionTime)].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this node is not ready and has a when-failed request"
    reason: Forbidden
---
usedBy: [karpenter/target, karpenter/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!((request.userInfo.username in ['system:serviceaccount:placeholder-home:placeholder-manager', 'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter', 'group:eks:managed'] || request.userInfo.groups.exists(g, 'group:' + g in ['system:serviceaccount:placeholder-home:placeholder-manager', 'system:serviceaccount:kube-system:karpenter-sa', 'system:serviceaccount:karpenter:karpenter', 'group:eks:managed']))) && (dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || ('system:nodes' in request.userInfo.groups && ('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))))))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.node-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: system:serviceaccount:placeholder-home:placeholder-manager"
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || (dyn(object).metadata.?annotations.orValue({}).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || (k in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[k] == dyn(object).metadata.?annotations.orValue({})[k])) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || k in dyn(object).metadata.?annotations.orValue({})) && ['machine-preserver.io/preserved', 'machine-preserver.io/collector'].all(k, dyn(object).metadata.?labels.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?k]))"
    message: "machine-preserver: a kubelet may not change a request or the state of a hold"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || !('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))) || (dyn(object).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) == dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) && (dyn(object).?spec.?unschedulable.orValue(false) || !dyn(oldObject).?spec.?unschedulable.orValue(false) || 'machine-preserver.io/program-cordon' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))))"
    message: "machine-preserver: a kubelet may not uncordon its held node or change its Preserved condition"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/order-signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/order-signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
---
usedBy: [nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.scale-down
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' ||
      (dyn(object).spec.?taints.orValue([]).exists(t, t.key in ["ToBeDeletedByClusterAutoscaler"]) &&
      !dyn(oldObject).spec.?taints.orValue([]).exists(t, t.key in ["ToBeDeletedByClusterAutoscaler"]) &&
      !has(dyn(oldObject).metadata.deletionTimestamp))
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - nodes
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.scale-down
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    message: "machine-preserver probe answered for: nobody"
  - expression: "request.resource.resource == 'events' || !(('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('')) == 'held') && ([string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t)) || [string(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'].orValue('')))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t))))"
    message: "machine-preserver: this node is held until the time in its annotation machine-preserver.io/expires-at"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !((dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'].orValue('').trim() != '' ? dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))['machine-preserver.io/preserve'] : dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'].orValue('')).trim().lowerAscii() in ['now', 'true'] && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/state'].orValue('armed') == 'armed') || [dyn(oldObject).metadata.?managedFields.orValue([]).filter(m, m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:machine-preserver.io/preserve'].hasValue() || m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:node.machine.sapcloud.io/preserve'].hasValue())].all(w, size(w) > 0 && w.all(m, [string(m.?time.orValue(''))].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, t + duration('72h') <= timestamp(dyn(params).spec.renewTime)))))"
    message: "machine-preserver: this node has a request to be held now"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !dyn(oldObject).?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True' && c.?lastTransitionTime.orValue(null) != null && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')) != '' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue('')).matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$') && [string(c.lastTransitionTime)].exists(s, s != '' && s.matches('^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && [timestamp(s)].exists(t, timestamp(dyn(params).spec.renewTime) < t + duration(string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'].orValue(''))))))"
    message: "machine-preserver: this node is not ready and has a when-failed request"
    reason: Forbidden
---
usedBy: [nodes/target, nodes/target-kube-system]
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: placeholder-prefix.node-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!(false) && (dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || ('system:nodes' in request.userInfo.groups && ('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({})) || dyn(object).metadata.?labels.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))))))"
    name: applies
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
    - apiGroups:
      - ""
      apiVersions:
      - "*"
      operations:
      - CREATE
      resourceNames:
      - machine-preserver-probe.placeholder-namespace.node-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    message: "machine-preserver probe answered for: nobody"
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || (dyn(object).metadata.?annotations.orValue({}).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || (k in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[k] == dyn(object).metadata.?annotations.orValue({})[k])) && dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})).all(k, !(k.startsWith('machine-preserver.io/') || k.startsWith('node.machine.sapcloud.io/preserve')) || k in dyn(object).metadata.?annotations.orValue({})) && ['machine-preserver.io/preserved', 'machine-preserver.io/collector'].all(k, dyn(object).metadata.?labels.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?k]))"
    message: "machine-preserver: a kubelet may not change a request or the state of a hold"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || !('system:nodes' in request.userInfo.groups) || !('machine-preserver.io/preserved' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))) || (dyn(object).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) == dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == 'Preserved').map(c, c.status) && (dyn(object).?spec.?unschedulable.orValue(false) || !dyn(oldObject).?spec.?unschedulable.orValue(false) || 'machine-preserver.io/program-cordon' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))))"
    message: "machine-preserver: a kubelet may not uncordon its held node or change its Preserved condition"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(now|true|when[-_ ]?failed|false|auto[-_ ]?preserved)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve takes now, when-failed or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'node.machine.sapcloud.io/preserve-when-failed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'node.machine.sapcloud.io/preserve-when-failed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(true|false)\\s*$')))"
    message: "machine-preserver: the annotation node.machine.sapcloud.io/preserve-when-failed takes true or false"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\\s*$') && v.matches('[1-9]')))"
    message: "machine-preserver: the annotation machine-preserver.io/for takes a length above zero with its unit, such as 90m, 1.5h, 72h0m0s or 3d"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\\s*$') && !v.matches(r'-(02-3[01]|(0[469]|11)-31)[tT ]')))"
    message: "machine-preserver: the annotation machine-preserver.io/until takes an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/reason'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/reason'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/reason takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/owner'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/owner'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || true))"
    message: "machine-preserver: the annotation machine-preserver.io/owner takes text of at most 1 KiB"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/drain'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/drain'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'(?i)^\\s*(never|evict|auto|force)\\s*$')))"
    message: "machine-preserver: the annotation machine-preserver.io/drain takes auto, evict, force or never"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/for'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/for'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || !v.matches(r'^\\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\\s*$')))"
    message: "machine-preserver: in the annotation machine-preserver.io/for, 1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/expires-at'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/expires-at'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && (!('machine-preserver.io/record' in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/record'] != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/record'] || dyn(request).?options.?fieldManager.orValue('') == 'machine-preserver')))"
    message: "machine-preserver: the annotation machine-preserver.io/expires-at only shows the deadline. To move it, set machine-preserver.io/until to an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/guard-until'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/guard-until'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/guard-until is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/unhealthy-since'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/unhealthy-since'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))"
    message: "machine-preserver: the annotation machine-preserver.io/unhealthy-since is the controller's, and takes a time such as 2030-01-31T09:00:00Z. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/armed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/armed'].orValue(''))].all(v, size(bytes(v)) <= 1024 && (v.trim() == '' || v.matches(r'^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$')))"
    message: "machine-preserver: the annotation machine-preserver.io/armed is the controller's, and takes a length such as 72h. People set machine-preserver.io/for or machine-preserver.io/until"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?'machine-preserver.io/order-signed'] || [string(dyn(object).metadata.?annotations.orValue({})[?'machine-preserver.io/order-signed'].orValue(''))].all(v, v == '' || (v.matches('^[0-9a-f]{32} ') && v.substring(33) == request.userInfo.username))"
    message: "machine-preserver: the annotation machine-preserver.io/order-signed is written by kubectl preserve, and takes no name but your own"
    reason: Forbidden
  - expression: "request.resource.resource == 'events' || oldObject == null || ['machine-preserver.io/record', 'machine-preserver.io/addendum', 'machine-preserver.io/state', 'machine-preserver.io/expires-at', 'machine-preserver.io/guard-until', 'machine-preserver.io/armed', 'machine-preserver.io/unhealthy-since', 'machine-preserver.io/verdict', 'machine-preserver.io/detached'].all(k, !(k in dyn(object).metadata.?annotations.orValue({})) || dyn(object).metadata.?annotations.orValue({})[?k] == dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))[?k]) || authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()"
    message: "machine-preserver: only the controller writes machine-preserver.io/record and what it shows of it. To change a hold, use kubectl preserve"
    reason: Forbidden
