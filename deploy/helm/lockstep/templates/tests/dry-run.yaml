{{- /*
`helm test`: writes a one-row export to the shared storage, and has the cluster dry-run a load of it.
That takes TLS, both tokens, etcd, a leader, a worker and the storage.
*/ -}}
{{- $self := list . "test" }}
{{- $folder := printf "%s/helm-test" (include "lockstep.storageRoot" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
data:
  none.csv: "id\n"
  one.csv: "id\n1\n"
  plan.yaml: |
    name: helm-test
    source: {{ quote $folder }}
    warehouse: {{ printf "%s/warehouse" $folder | quote }}
    tables: {probe: {key: [id]}}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "lockstep.storagePod" . | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: 240
  initContainers:
    - name: export
      {{- include "lockstep.container" . | nindent 6 }}
      args: [diff, /test/none.csv, /test/one.csv, --key=id, {{ printf "--out=%s/probe.csv" $folder | quote }}, --op-column=change]
      {{- include "lockstep.storageSecrets" . | nindent 6 }}
      env:
        {{- include "lockstep.storageEnv" . | nindent 8 }}
      volumeMounts:
        - {name: test, mountPath: /test}
        - {name: spill, mountPath: /tmp}
        {{- include "lockstep.storageMount" . | nindent 8 }}
  containers:
    - name: run
      {{- include "lockstep.container" . | nindent 6 }}
      args: [run, /test/plan.yaml, --dry-run]
      env:
        {{- include "lockstep.trustEnv" . | nindent 8 }}
        {{- include "lockstep.token" (list . "client") | nindent 8 }}
      volumeMounts:
        - {name: test, mountPath: /test}
        - {name: tls, mountPath: /etc/lockstep/tls}
  volumes:
    - name: test
      configMap: {name: {{ include "lockstep.name" . }}-test}
    - name: spill
      emptyDir: {}
    - name: tls
      secret:
        secretName: {{ include "lockstep.tlsSecret" . }}
        items: [{key: ca.crt, path: ca.crt}]
    {{- include "lockstep.storageVolume" . | nindent 4 }}
