{{- /* For each component: one pod at a time may be evicted, and who may connect to it. */ -}}
{{- $peers := dict }}
{{- range list "coordinator" "worker" "etcd" "test" }}
{{- $labels := include "lockstep.selector" (list $ .) | fromYaml }}
{{- $_ := set $peers . (list (dict "podSelector" (dict "matchLabels" $labels))) }}
{{- end }}
{{- $policy := .Values.networkPolicy }}
{{- $callers := concat $peers.coordinator $peers.worker $peers.test $policy.clients $policy.monitors }}
{{- $ingress := dict "coordinator" (dict "7400" $callers) "worker" (dict "7400" (concat $peers.worker $policy.monitors)) }}
{{- if not .Values.etcd.endpoints }}
{{- $_ := set $ingress "etcd" (dict "2379" $peers.coordinator "2380" $peers.etcd) }}
{{- end }}
{{- range $component, $ports := $ingress }}
{{- $self := list $ $component }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
{{- if $policy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lockstep.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lockstep.selector" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $from := $ports }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $from | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
