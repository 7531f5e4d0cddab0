{{/* Each takes a list: the chart's context, a part's name, then its own arguments. */}}

{{- define "lungate.name" }}{{ (first .).Release.Name }}-{{ index . 1 }}{{ end }}

{{- define "lungate.labels" -}}
{app.kubernetes.io/name: lungate, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}, app.kubernetes.io/component: {{ index . 1 }}}
{{- end }}

{{- define "lungate.metadata" -}}
{name: {{ include "lungate.name" . }}, labels: {{ include "lungate.labels" . }}}
{{- end }}

{{- define "lungate.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ include "lungate.labels" . }}}
{{- end }}

{{- define "lungate.locked" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* The part's own files from the Secret. */}}
{{- define "lungate.secrets" -}}
name: secrets
secret:
  secretName: {{ (first .).Values.secret }}
  defaultMode: 0440
  items:
    {{- range rest . }}
    - {key: {{ . }}, path: {{ . }}}
    {{- end }}
{{- end }}
