{{- range $name, $port := dict "gateway" 50051 "triton" 8001 }}
{{- $part := list $ $name }}
{{- $values := index $.Values $name }}
---
# Headless. One gRPC connection carries every call, so callers must see each replica to spread their load.
apiVersion: v1
kind: Service
metadata: {{ include "lungate.metadata" $part }}
spec:
  clusterIP: None
  selector: {{ include "lungate.labels" $part }}
  ports: [{name: grpc, port: {{ $port }}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "lungate.metadata" $part }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "lungate.name" $part }}}
  minReplicas: {{ $values.replicas.min }}
  maxReplicas: {{ $values.replicas.max }}
  metrics: {{ toJson $values.scaleOn }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "lungate.metadata" $part }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ include "lungate.labels" $part }}}
{{- end }}
