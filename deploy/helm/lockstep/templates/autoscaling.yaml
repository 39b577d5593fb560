{{- /* Scales the workers. One that is scaled away finishes its stages first. */ -}}
{{- $workers := printf "%s-worker" (include "lockstep.name" .) }}
{{- with .Values.autoscaling }}
{{- if eq .mode "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "lockstep.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $workers }}}
  minReplicas: {{ max .minWorkers 1 }}
  maxReplicas: {{ .maxWorkers }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .hpa.cpuPercent }}}
{{- else if eq .mode "keda" }}
{{- /* Running stages count too, or workers would leave as soon as the queue is empty. */}}
{{- $here := printf "{namespace=%q}" $.Release.Namespace }}
{{- $stages := printf "sum(lockstep_waiting_stages%s) + sum(lockstep_running_stages%s)" $here $here }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "lockstep.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $workers }}}
  minReplicaCount: {{ .minWorkers }}
  maxReplicaCount: {{ .maxWorkers }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set autoscaling.keda.prometheus to your Prometheus's address" .keda.prometheus | quote }}
        query: {{ .keda.query | default $stages | quote }}
        threshold: {{ quote .keda.stagesPerWorker }}
{{- end }}
{{- end }}
