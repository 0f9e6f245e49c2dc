# Costly machines: short holds, and never more than 8 GPUs held at once.
apiVersion: machine-preserver.io/v1alpha1
kind: PreservationPolicy
metadata:
  name: gpu-budget
spec:
  pools: [gpu-a, gpu-b]
  timeout: 8h
  maxTimeout: 2d
  expiryWarning: 1h
  budget:
    machines: 2
    nvidia.com/gpu: 8
