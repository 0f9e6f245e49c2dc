# Written by config/generate.sh. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: clock
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.placeholder-namespace.clock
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
  labels:
    app.kubernetes.io/component: clock
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.placeholder-namespace.clock
spec:
  paramRef:
    namespace: kube-system
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        apiserver.kubernetes.io/identity: kube-apiserver
  policyName: machine-preserver.placeholder-namespace.clock
  validationActions:
  - Deny
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver
  namespace: placeholder-account
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.placeholder-namespace.control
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rbac
    app.kubernetes.io/name: machine-preserver
  name: machine-preserver.placeholder-namespace.control
  namespace: placeholder-namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machine-preserver.placeholder-namespace.control
subjects:
- kind: ServiceAccount
  name: machine-preserver
  namespace: placeholder-account
