//! The chart, the kustomize base, the metrics, the alerts and the dashboard.
