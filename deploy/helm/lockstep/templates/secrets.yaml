{{- /* Each secret is made once. An upgrade reads it back, so clients and etcd keep working. */ -}}
{{- $name := include "lockstep.name" . }}
{{- $days := 3650 }}
{{- if not .Values.tokens.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "lockstep.metadata" (list . "tokens") | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-tokens" $name)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  client: {{ randAlphaNum 48 | b64enc }}
  worker: {{ randAlphaNum 48 | b64enc }}
  {{- end }}
{{- end }}
{{- if not .Values.tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "lockstep.metadata" (list . "tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $authority := genCA (printf "%s authority" $name) $days }}
  {{- $names := concat (list (include "lockstep.host" .) $name "localhost") .Values.tls.extraNames }}
  {{- $server := genSignedCert $name (list "127.0.0.1") $names $days $authority }}
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $server.Cert | b64enc }}
  tls.key: {{ $server.Key | b64enc }}
  {{- end }}
{{- end }}
{{- if not .Values.etcd.endpoints }}
---
# etcd has an authority of its own, so the certificate that workers hold does not open it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "lockstep.metadata" (list . "etcd") | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-etcd" $name)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $authority := genCA (printf "%s etcd authority" $name) $days }}
  {{- $hosts := include "lockstep.etcdHosts" . | splitList " " | concat }}
  {{- $member := genSignedCert "member" (list "127.0.0.1") $hosts $days $authority }}
  {{- $client := genSignedCert "coordinator" nil nil $days $authority }}
  ca.crt: {{ $authority.Cert | b64enc }}
  member.crt: {{ $member.Cert | b64enc }}
  member.key: {{ $member.Key | b64enc }}
  tls.crt: {{ $client.Cert | b64enc }}
  tls.key: {{ $client.Key | b64enc }}
  {{- end }}
{{- end }}
