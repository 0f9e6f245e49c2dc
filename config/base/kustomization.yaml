# A whole installation for plain nodes, in the namespace machine-preserver.
#
# The guard has the provider and the namespace inside its expressions, where kustomize cannot change them. For others,
# copy this folder to one beside it. There, put what `machine-preserver manifests --rbac` prints for them in
# manifests.yaml, remove ../crd below, and change the arguments and labels in controller.yaml and the namespace below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../crd, manifests.yaml, ../../charts/machine-preserver/base]
patches:
- path: controller.yaml
- target: {kind: Deployment|Service}
  patch: |
    - {op: add, path: /metadata/namespace, value: machine-preserver}
images:
# No image is published. Set newName to your own.
- {name: machine-preserver, newTag: 0.2.0}
