# A whole installation for plain nodes, in the namespace machine-preserver.
#
# The guard has the provider and the namespace inside its expressions, where kustomize cannot change them. For others,
# copy this folder, put what `machine-preserver manifests --rbac` prints for them in manifests.yaml, and change both
# in controller.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../crd, manifests.yaml, controller.yaml]
images:
# No image is published. Set newName to your own.
- {name: machine-preserver, newTag: 0.2.0}
