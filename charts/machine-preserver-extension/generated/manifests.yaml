# Written by config/generate.sh. Do not edit.
---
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
  name: machine-preserver.shared-clock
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
  name: machine-preserver.shared-clock
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: machine-preserver.shared-clock
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-deletion
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.resource.resource == 'events' ||
      (request.userInfo.username.startsWith('system:serviceaccount:') &&
      request.userInfo.username.endsWith(':machine-controller-manager'))
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        machine-preserver.io/guarded: "true"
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
      - machine-preserver-probe.shared-deletion
      resources:
      - events
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  validations:
  - expression: "!(request.resource.resource == 'events') || timestamp(dyn(params).spec.renewTime) <= timestamp(dyn(object).message)"
    messageExpression: "'machine-preserver probe answered for: ' + 'system:serviceaccount:' + request.namespace + ':machine-controller-manager'"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-deletion
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: machine-preserver.shared-deletion
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-machine-requests
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: "request.resource.resource == 'events' || (!(request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':machine-controller-manager') && dyn(object).metadata.?annotations.orValue({}) != dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})))"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        machine-preserver.io/guarded: "true"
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
      - machine-preserver-probe.shared-machine-requests
      resources:
      - events
  validations:
  - expression: "!(request.resource.resource == 'events') || false"
    messageExpression: "'machine-preserver probe answered for: ' + 'system:serviceaccount:' + request.namespace + ':machine-controller-manager'"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-machine-requests
spec:
  policyName: machine-preserver.shared-machine-requests
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-held-machine
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "true"
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        machine-preserver.io/guarded: "true"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.shared-held-machine
spec:
  policyName: machine-preserver.shared-held-machine
  validationActions:
  - Warn
  - Audit
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver-extension
  namespace: placeholder-namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver-extension
rules:
- apiGroups:
  - extensions.gardener.cloud
  resourceNames:
  - machine-preserver
  resources:
  - extensions
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - extensions.gardener.cloud
  resourceNames:
  - machine-preserver
  resources:
  - extensions/status
  verbs:
  - patch
- apiGroups:
  - extensions.gardener.cloud
  resources:
  - clusters
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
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
  - create
  - update
  - delete
- apiGroups:
  - apps
  resourceNames:
  - machine-preserver-gardener
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resourceNames:
  - machine-controller-manager
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - machine-preserver
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - resources.gardener.cloud
  resourceNames:
  - machine-preserver-gardener
  resources:
  - managedresources
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - machine-preserver-gardener
  resources:
  - serviceaccounts
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - machine-preserver-gardener
  resources:
  - roles
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - machine-preserver-gardener
  resources:
  - rolebindings
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - machine-preserver-gardener-access
  resources:
  - secrets
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - machine-preserver-gardener-objects
  resources:
  - secrets
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - resources.gardener.cloud
  resourceNames:
  - machine-preserver-gardener
  resources:
  - managedresources
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - apps
  resourceNames:
  - machine-preserver-gardener
  resources:
  - deployments
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - batch
  resourceNames:
  - machine-preserver-gardener-cleanup
  resources:
  - jobs
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - autoscaling.k8s.io
  resourceNames:
  - machine-preserver-gardener
  resources:
  - verticalpodautoscalers
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - machine-preserver-gardener
  resources:
  - services
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - machine-preserver-gardener-dashboard
  resources:
  - configmaps
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - monitoring.coreos.com
  resourceNames:
  - machine-preserver-gardener
  resources:
  - servicemonitors
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - monitoring.coreos.com
  resourceNames:
  - machine-preserver-gardener
  resources:
  - prometheusrules
  verbs:
  - get
  - create
  - patch
  - delete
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
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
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
  - ""
  resourceNames:
  - machine-controller-manager
  resources:
  - serviceaccounts
  verbs:
  - get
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
  resources:
  - clusters
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver-extension
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machine-preserver-extension
subjects:
- kind: ServiceAccount
  name: machine-preserver-extension
  namespace: placeholder-namespace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver-extension
  namespace: placeholder-namespace
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - machine-preserver-extension
  resources:
  - leases
  verbs:
  - get
  - patch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - gardener-extension-heartbeat
  resources:
  - leases
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver-extension
  namespace: placeholder-namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver-extension
subjects:
- kind: ServiceAccount
  name: machine-preserver-extension
  namespace: placeholder-namespace
---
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
  name: machine-preserver.shared-keep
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
  name: machine-preserver.shared-keep
spec:
  policyName: machine-preserver.shared-keep
  validationActions:
  - Deny
