{{- /* The bundled etcd: a fixed set of members, with certificates on both of its ports. */ -}}
{{- if not .Values.etcd.endpoints }}
{{- $self := list . "etcd" }}
{{- $etcd := printf "%s-etcd" (include "lockstep.name" .) }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $etcd }}
{{- if ne (int .spec.replicas) (int $.Values.etcd.replicas) }}
{{- fail (printf "etcd.replicas is fixed at installation; set it back to %d" (int .spec.replicas)) }}
{{- end }}
{{- end }}
{{- $members := list }}
{{- range include "lockstep.etcdHosts" . | splitList " " }}
{{- $members = append $members (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
{{- end }}
{{- $host := printf "$(POD_NAME).%s.%s.svc" $etcd .Release.Namespace }}
apiVersion: v1
kind: Service
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "lockstep.selector" $self | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $etcd }}
  replicas: {{ .Values.etcd.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lockstep.selector" $self | nindent 8 }}
    spec:
      {{- include "lockstep.pod" (list . .Values.etcd) | nindent 6 }}
      {{- include "lockstep.spread" $self | nindent 6 }}
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          {{- include "lockstep.confinement" . | nindent 10 }}
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --logger=zap
            - --auto-compaction-retention=1h
            - --initial-cluster={{ join "," $members }}
            - --initial-cluster-token={{ .Release.Namespace }}-{{ $etcd }}
            - --initial-advertise-peer-urls=https://{{ $host }}:2380
            - --advertise-client-urls=https://{{ $host }}:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/etc/etcd/ca.crt
            - --{{ . }}cert-file=/etc/etcd/member.crt
            - --{{ . }}key-file=/etc/etcd/member.key
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $etcd }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.etcd.size }}}
{{- end }}
