# For the extension, and for the controller of each shoot.
image:
  # No image is published. Build the Dockerfile, push the image, and name it here.
  repository: machine-preserver
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:... It wins over the tag.
  digest: ""
# Such as {name: registry}. You put each Secret into the extension's namespace and into the shoots' namespaces.
imagePullSecrets: []

# How long a hibernation waits for held VMs to be deleted. Keep it below the registration's reconcileTimeout, which is 3m
# unless it says otherwise.
hibernationWait: 150s
# Where your people read docs/runbooks.md, for the links in alerts.
runbookURL: ""

# One leads, and the others stand by. gardenlet stalls the seed's Shoots while none is ready.
replicas: 2
logLevel: info
priorityClassName: gardener-system-900
resources:
  requests: {cpu: 10m, memory: 48Mi}

# gardenlet fills this in.
gardener: {}
