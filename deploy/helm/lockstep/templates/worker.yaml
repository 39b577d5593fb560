{{- /* The workers, what they may reach, and the volume that they share. */ -}}
{{- $self := list . "worker" }}
{{- $connections := include "lockstep.connections" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
  annotations: {{ toJson .Values.worker.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
# A secret, in case somebody writes a password into a connection.
apiVersion: v1
kind: Secret
metadata:
  {{- include "lockstep.metadata" (list . "connections") | nindent 2 }}
data:
  connections.yaml: {{ b64enc $connections }}
{{- with .Values.storage.volume }}
{{- if and .enabled (not .existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "lockstep.metadata" (list $ "data") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size }}}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
spec:
  {{- if eq .Values.autoscaling.mode "none" }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lockstep.selector" $self | nindent 8 }}
      annotations:
        checksum/connections: {{ sha256sum $connections }}
        {{- merge dict .Values.worker.podAnnotations (include "lockstep.scraping" . | fromYaml) | toYaml | nindent 8 }}
    spec:
      {{- include "lockstep.storagePod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.worker.drainSeconds 15 }}
      containers:
        - name: worker
          {{- include "lockstep.server" . | nindent 10 }}
          {{- $drain := printf "--drain-timeout=%ds" (int .Values.worker.drainSeconds) }}
          args: {{ concat (list "worker" "--json" $drain) .Values.worker.args | toJson }}
          resources: {{ toJson .Values.worker.resources }}
          {{- include "lockstep.storageSecrets" . | nindent 10 }}
          env:
            {{- include "lockstep.serverEnv" . | nindent 12 }}
            - {name: LOCKSTEP_CONNECTIONS, value: /etc/lockstep/connections/connections.yaml}
            {{- include "lockstep.storageEnv" . | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/lockstep/tls, readOnly: true}
            - {name: connections, mountPath: /etc/lockstep/connections, readOnly: true}
            - {name: spill, mountPath: /tmp}
            {{- include "lockstep.storageMount" . | nindent 12 }}
      volumes:
        - name: tls
          secret: {secretName: {{ include "lockstep.tlsSecret" . }}}
        - name: connections
          secret: {secretName: {{ include "lockstep.name" . }}-connections}
        - name: spill
          emptyDir: { {{- with .Values.worker.spillLimit }}sizeLimit: {{ . }}{{ end -}} }
        {{- include "lockstep.storageVolume" . | nindent 8 }}
