# A name server that knows the API server's name.
apiVersion: v1
kind: Pod
metadata: {name: dns, labels: {app: dns}}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: main
    image: localhost/shell:test
    command: [sh, -c, 'echo "kubernetes.default.svc $KUBERNETES_SERVICE_HOST" >/names; exec dnsd -c /names']
    readinessProbe:
      exec: {command: [sh, -c, 'netstat -lnu | grep :53']}
      periodSeconds: 1
