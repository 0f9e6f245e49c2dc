# Its first run fails, and its second stays.
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer}
spec:
  selector: {matchLabels: {app: trainer}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: state, emptyDir: {}}]
      containers:
      - name: main
        image: "localhost/shell:test"
        env: [{name: TOKEN, value: hunter2}]
        volumeMounts: [{name: state, mountPath: /state}]
        readinessProbe: {exec: {command: [test, -e, /state/ready]}, periodSeconds: 1}
        command:
        - sh
        - -c
        - |
          mkdir /state/ran || { seq 1000 | while read -r n; do printf 'step %0200d\n' $n; done; echo last words; touch /state/ready; exec sleep 2147483647; }
          echo CUDA error; exit 1
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: driver}
spec:
  selector: {matchLabels: {app: driver}}
  template:
    metadata: {labels: {app: driver}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: main
        image: "localhost/shell:test"
        env: [{name: TOKEN, value: hunter2}]
        command: [sh, -c, "echo GPU 3 is off the bus; exec sleep 2147483647"]
