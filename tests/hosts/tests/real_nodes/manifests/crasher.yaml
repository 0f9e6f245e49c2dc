# It also leaves links to the host's files among its own, as a hostile tenant would.
apiVersion: apps/v1
kind: Deployment
metadata: {name: crasher}
spec:
  selector: {matchLabels: {app: crasher}}
  template:
    metadata: {labels: {app: crasher}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000}
      volumes: [{name: dumps, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
      containers:
      - name: main
        image: "localhost/shell:test"
        volumeMounts: [{name: dumps, mountPath: /dumps}, {name: memory, mountPath: /memory}]
        command:
        - sh
        - -c
        - |
          umask 077
          echo the whole heap >/dumps/heap.dump
          echo only in memory >/memory/state
          ln -sfn /host/etc/machine-id /dumps/through-the-mount
          ln -sfn ../../../../../../../../etc /dumps/upwards
          echo java.lang.OutOfMemoryError
          exit 1
