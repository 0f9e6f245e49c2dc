# The CRD alone. config/base has it too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../charts/machine-preserver/crds]
