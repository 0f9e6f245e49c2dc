# In each pool, keep one failed machine for a day without being asked, and let no hold last over a week.
# Apply a policy in the controller's namespace.
apiVersion: machine-preserver.io/v1alpha1
kind: PreservationPolicy
metadata:
  name: every-pool
spec:
  timeout: 24h
  autoPreserveMax: 1
  maxTimeout: 7d
