{{/* Names, labels, and the parts that several pods share. A part's name is its `component` label. */}}

{{- define "lockstep.name" -}}
{{- $name := contains "lockstep" .Release.Name | ternary .Release.Name (printf "%s-lockstep" .Release.Name) -}}
{{- $name | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ COMPONENT), as does the next. */}}
{{- define "lockstep.selector" -}}
app.kubernetes.io/name: lockstep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "lockstep.metadata" -}}
{{- $root := first . -}}
name: {{ include "lockstep.name" $root }}-{{ last . }}
{{ include "lockstep.placeAndLabels" . }}
{{- end }}

{{- define "lockstep.placeAndLabels" -}}
{{- $root := first . -}}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "lockstep.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "lockstep.tokensSecret" -}}
{{- .Values.tokens.existingSecret | default (printf "%s-tokens" (include "lockstep.name" .)) -}}
{{- end }}

{{- define "lockstep.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "lockstep.name" .)) -}}
{{- end }}

{{- define "lockstep.host" -}}
{{ include "lockstep.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The host names of the bundled etcd's members, split by spaces. */}}
{{- define "lockstep.etcdHosts" -}}
{{- $etcd := printf "%s-etcd" (include "lockstep.name" .) -}}
{{- range $member := until (int .Values.etcd.replicas) -}}
{{ if $member }} {{ end }}{{ $etcd }}-{{ $member }}.{{ $etcd }}.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end }}

{{/* The start of every pod's spec. Takes (list $ VALUES), with the component's own values. */}}
{{- define "lockstep.pod" -}}
{{- $root := first . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson $root.Values.podSecurityContext }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "lockstep.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "lockstep.selector" . | nindent 8 }}
{{- end }}

{{- define "lockstep.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "lockstep.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "lockstep.confinement" . }}
{{- end }}

{{- define "lockstep.server" -}}
{{ include "lockstep.container" . }}
ports:
  - {name: grpc, containerPort: 7400}
readinessProbe:
  httpGet: {path: /readyz, port: grpc, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /healthz, port: grpc, scheme: HTTPS}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{- define "lockstep.scraping" -}}
prometheus.io/scrape: "true"
prometheus.io/scheme: https
prometheus.io/port: "7400"
{{- end }}

{{/* Takes (list $ "client") or (list $ "worker"). */}}
{{- define "lockstep.token" -}}
- name: LOCKSTEP_{{ last . | upper }}_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ include "lockstep.tokensSecret" (first .) }}, key: {{ last . }}}
{{- end }}

{{/* Pods are reached by their addresses, so all hold one certificate under the service's name. */}}
{{- define "lockstep.trustEnv" -}}
- {name: LOCKSTEP_TLS_CA, value: /etc/lockstep/tls/ca.crt}
- {name: LOCKSTEP_TLS_NAME, value: {{ include "lockstep.host" . }}}
- {name: LOCKSTEP_COORDINATOR, value: "https://{{ include "lockstep.host" . }}:{{ .Values.service.port }}"}
{{- end }}

{{- define "lockstep.serverEnv" -}}
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
- {name: LOCKSTEP_LISTEN, value: "0.0.0.0:7400"}
- {name: LOCKSTEP_ADVERTISE, value: "https://$(POD_IP):7400"}
- {name: LOCKSTEP_TLS_CERT, value: /etc/lockstep/tls/tls.crt}
- {name: LOCKSTEP_TLS_KEY, value: /etc/lockstep/tls/tls.key}
{{ include "lockstep.trustEnv" . }}
{{ include "lockstep.token" (list . "worker") }}
{{- end }}
