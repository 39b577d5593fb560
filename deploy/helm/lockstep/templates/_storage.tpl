{{/* What a pod needs to reach the storage that workers share. */}}

{{/* Its root: the volume if there is one, else the bucket. */}}
{{- define "lockstep.storageRoot" -}}
{{- if .Values.storage.volume.enabled -}}
/data
{{- else -}}
{{- required "set storage.s3.location, or leave storage.volume enabled" .Values.storage.s3.location | trimSuffix "/" -}}
{{- end -}}
{{- end }}

{{- define "lockstep.connections" -}}
{{- $own := dict -}}
{{- if .Values.storage.volume.enabled }}{{ $_ := set $own "data" "/data" }}{{ end -}}
{{- with .Values.storage.s3.location }}{{ $_ := set $own "lake" . }}{{ end -}}
{{- range $name, $_ := $own -}}
{{- if hasKey $.Values.connections $name }}{{ fail (printf "connections.%s is taken by the chart's storage; use another name" $name) }}{{ end -}}
{{- end -}}
{{- merge $own .Values.connections | toYaml -}}
{{- end }}

{{/* No plan can name a folder that starts with a dot. */}}
{{- define "lockstep.storageEnv" -}}
- {name: LOCKSTEP_SCRATCH, value: {{ printf "%s/.scratch" (include "lockstep.storageRoot" .) | quote }}}
{{- with .Values.storage.s3 }}
{{- with .region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- with .endpoint }}
- {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
- {name: AWS_ALLOW_HTTP, value: {{ hasPrefix "http://" . | quote }}}
{{- end }}
{{- if .ambientCredentials }}
- {name: LOCKSTEP_AMBIENT_CREDENTIALS, value: "true"}
{{- end }}
{{- end }}
{{- with .Values.worker.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "lockstep.storageSecrets" -}}
{{- with .Values.worker.envFromSecrets -}}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

{{- define "lockstep.storageMount" -}}
{{- if .Values.storage.volume.enabled -}}
- {name: data, mountPath: /data}
{{- end }}
{{- end }}

{{- define "lockstep.storageVolume" -}}
{{- if .Values.storage.volume.enabled -}}
- name: data
  persistentVolumeClaim:
    claimName: {{ .Values.storage.volume.existingClaim | default (printf "%s-data" (include "lockstep.name" .)) }}
{{- end }}
{{- end }}

{{/* A ReadWriteOnce volume can be shared only within a node. */}}
{{- define "lockstep.storagePod" -}}
{{ include "lockstep.pod" (list . .Values.worker) }}
serviceAccountName: {{ include "lockstep.name" . }}-worker
{{- if and .Values.storage.volume.enabled (eq .Values.storage.volume.accessMode "ReadWriteOnce") }}
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "lockstep.selector" (list . "worker") | nindent 12 }}
{{- else }}
{{ include "lockstep.spread" (list . "worker") }}
{{- end }}
{{- end }}
