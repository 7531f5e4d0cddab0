{{- $peer := dict }}
{{- range list "gateway" "triton" "pacs" "web" }}
{{- $_ := set $peer . (dict "podSelector" (dict "matchLabels" (include "lungate.labels" (list $ .) | fromYaml))) }}
{{- end }}
{{- $parts := dict
  "gateway" (dict "port" 50051 "metrics" 9464 "from" (list $peer.pacs $peer.web) "to" $peer.triton)
  "triton" (dict "port" 8001 "metrics" 8002 "from" (list $peer.gateway))
  "pacs" (dict "port" 11112 "metrics" 9465 "from" list "to" $peer.gateway)
  "web" (dict "port" 8080 "from" list "to" $peer.gateway) }}
{{- range $name, $rule := $parts }}
{{- $values := index $.Values $name }}
{{- if dig "enabled" true $values }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "lungate.metadata" (list $ $name) }}
spec:
  podSelector: {matchLabels: {{ include "lungate.labels" (list $ $name) }}}
  policyTypes: [Ingress, Egress]
  ingress: # a rule with no peers would admit everyone, so it is left out
    {{- with concat $rule.from ($values.callers | default list) }}
    - {from: {{ toJson . }}, ports: [{port: {{ $rule.port }}}]}
    {{- end }}
    {{- if and $rule.metrics $.Values.monitors }}
    - {from: {{ toJson $.Values.monitors }}, ports: [{port: {{ $rule.metrics }}}]}
    {{- end }}
  {{- if $rule.to }}
  egress:
    - {to: [{{ toJson $rule.to }}]}
    - {ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}
    {{- range $values.egress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
