# A made-up driver, with the kinds of YAML that people write by hand.
apiVersion: v1
kind:   ConfigMap
metadata: {name: disk-settings}
data: {retries: "3", 'verbose': 'on'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: disk-node
spec:
  selector:
    matchLabels: {app: disk-node}
  template:
    metadata:
      labels:
        app: disk-node # The selector needs this.
    spec:
      hostNetwork: yes
      containers:
      - name: ebs-plugin
        image: example.com/disk:1
        args: ["--endpoint=$(CSI_ENDPOINT)"]
        env:
        - name: CSI_ENDPOINT
          value: "unix:/csi/csi.sock" # The registrar dials this.
        volumeMounts:
        - {name: socket, mountPath: /csi}

      - name: registrar
        image: example.com/registrar:1
        args:
        - --kubelet-registration-path=/var/lib/kubelet/plugins/disk/csi.sock
      volumes:
      - name: socket
        hostPath: {path: /var/lib/kubelet/plugins/disk}
      - name: key
        secret:
          secretName: "0123"
          defaultMode: 0400
# The end of the node's part.
--- # Not a driver, although it has an endpoint.
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      securityContext: {runAsUser: 1000}
      containers:
        - name: agent
          image: example.com/agent:1
          args: [--endpoint=/run/agent/api.sock]
          volumeMounts: [{name: run, mountPath: /run/agent}]
      volumes: [{name: run, emptyDir: {}}]
---
