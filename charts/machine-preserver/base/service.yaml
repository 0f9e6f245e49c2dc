# The Service of the metrics, for the chart, kustomize and the Gardener extension. Each adds its selector.
apiVersion: v1
kind: Service
metadata:
  name: machine-preserver
spec:
  # Each replica is scraped by itself, ready or not.
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
  - {name: metrics, port: 8080, targetPort: 8080}
