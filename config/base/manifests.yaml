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
  name: machine-preserver.machine-preserver.clock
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
  name: machine-preserver.machine-preserver.clock
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: machine-preserver.machine-preserver.clock
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.scale-down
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
      - machine-preserver-probe.machine-preserver.scale-down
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.scale-down
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: machine-preserver.machine-preserver.scale-down
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.node-requests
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
      - machine-preserver-probe.machine-preserver.node-requests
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.node-requests
spec:
  policyName: machine-preserver.machine-preserver.node-requests
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.held-node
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: deletion-warning
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.held-node
spec:
  policyName: machine-preserver.machine-preserver.held-node
  validationActions:
  - Warn
  - Audit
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
  name: machine-preserver.machine-preserver.keep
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
  name: machine-preserver.machine-preserver.keep
spec:
  policyName: machine-preserver.machine-preserver.keep
  validationActions:
  - Deny
---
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
  name: machine-preserver.machine-preserver.removal
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: "!('meta.helm.sh/release-name' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})) || 'helm.sh/hook' in dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))) && ((request.resource.group == 'apps' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/namespace'].orValue('')) == 'machine-preserver' && string(dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))[?'machine-preserver.io/cluster-name'].orValue('')) == '') || (dyn(oldObject).metadata.name in ['machine-preserver.machine-preserver.control', 'machine-preserver.machine-preserver.target', 'machine-preserver.machine-preserver.evidence']) || (request.resource.resource == 'serviceaccounts' && request.namespace == 'machine-preserver' && dyn(oldObject).metadata.name == 'machine-preserver') || (request.resource.resource == 'namespaces' && dyn(oldObject).metadata.name == 'machine-preserver' && !request.userInfo.username.startsWith('system:serviceaccount:')))"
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
    message: "machine-preserver: machines are still held, and without this nothing would end their holds or delete their VMs. `kubectl preserve list` shows them. Release them, or run `machine-preserver cleanup`, and then delete again. To keep the holds instead, apply everything again, since the guard may be gone. To delete this anyway, first run: kubectl delete validatingadmissionpolicybinding machine-preserver.machine-preserver.removal"
    reason: Forbidden
---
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
  name: machine-preserver.machine-preserver.removal
spec:
  paramRef:
    name: machine-preserver
    namespace: machine-preserver
    parameterNotFoundAction: Allow
  policyName: machine-preserver.machine-preserver.removal
  validationActions:
  - Deny
---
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
  name: machine-preserver
---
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
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.notes
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      (dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver' && dyn(oldObject).metadata.?labels.orValue({})[?'app.kubernetes.io/component'].orValue('') == 'case-file') || (authorizer.requestResource.check('add-only-notes').allowed() && !authorizer.requestResource.check('update').allowed())
    name: applies
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: machine-preserver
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.notes
spec:
  policyName: machine-preserver.machine-preserver.notes
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.collectors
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
        kubernetes.io/metadata.name: machine-preserver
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.collectors
spec:
  policyName: machine-preserver.machine-preserver.collectors
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.evidence
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.evidence
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machine-preserver.machine-preserver.evidence
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.evidence
  namespace: machine-preserver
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
  - machine-preserver.machine-preserver.keys.orders
  resources:
  - collectorkeys
  verbs:
  - get
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - machine-preserver.machine-preserver.keys.logs
  resources:
  - collectorkeys
  verbs:
  - get
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - machine-preserver.machine-preserver.keys.volumes
  resources:
  - collectorkeys
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.evidence
  namespace: machine-preserver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver.machine-preserver.evidence
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: keep-logs
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.keep-logs
rules:
- apiGroups:
  - ""
  resources:
  - pods/log
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: keep-logs
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.keep-logs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machine-preserver.machine-preserver.keep-logs
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.collector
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.collector
  namespace: machine-preserver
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
  - machine-preserver.machine-preserver.keys.logs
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.volumes
  namespace: machine-preserver
rules:
- apiGroups:
  - machine-preserver.io
  resourceNames:
  - machine-preserver.machine-preserver.keys.volumes
  resources:
  - collectorkeys
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.node-logs
rules:
- apiGroups:
  - ""
  resources:
  - nodes/proxy
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.control
  namespace: machine-preserver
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.control
  namespace: machine-preserver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver.machine-preserver.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machine-preserver.machine-preserver.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver.machine-preserver.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
  namespace: machine-preserver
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
  - machine-preserver.machine-preserver.heartbeat
  resources:
  - leases
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.target
  namespace: machine-preserver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver.machine-preserver.target
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: machine-preserver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.user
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.user
  namespace: default
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: plugin
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.user
  namespace: machine-preserver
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
apiVersion: v1
kind: ResourceQuota
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.machine-preserver.collector-pods
  namespace: machine-preserver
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
    machine-preserver.io/namespace: machine-preserver
  name: machine-preserver-collector-machine-preserver
  namespace: machine-preserver
spec:
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: collector
      app.kubernetes.io/name: machine-preserver-collector
      machine-preserver.io/cluster-name: ""
      machine-preserver.io/namespace: machine-preserver
  template:
    metadata:
      annotations:
        machine-preserver.io/keys: machine-preserver.machine-preserver.keys
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/name: machine-preserver-collector
        machine-preserver.io/cluster-name: ""
        machine-preserver.io/namespace: machine-preserver
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - collector
        - --node=$(NODE)
        - --kubelet-dir=/var/lib/kubelet
        - --listen=:8097
        env:
        - name: NODE
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: machine-preserver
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
        - mountPath: /host/var/lib/kubelet
          mountPropagation: HostToContainer
          name: kubelet
          readOnly: false
        - mountPath: /keys
          name: keys
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        machine-preserver.io/collector: machine-preserver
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
          path: /var/lib/kubelet
          type: Directory
        name: kubelet
      - configMap:
          name: machine-preserver.machine-preserver.keys
        name: keys
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 100%
