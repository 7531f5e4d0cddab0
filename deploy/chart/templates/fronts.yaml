{{- range $name, $port := dict "pacs" 11112 "web" 8080 }}
{{- $part := list $ $name }}
{{- $values := index $.Values $name }}
{{- $web := eq $name "web" }}
{{- if $values.enabled }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "lungate.metadata" $part }}
spec:
  replicas: 1 # its SQLite file has one owner
  serviceName: {{ include "lungate.name" $part }}
  selector: {matchLabels: {{ include "lungate.labels" $part }}}
  template:
    metadata:
      labels: {{ include "lungate.labels" $part }}
      {{- if not $web }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9465"}
      {{- end }}
    spec:
      {{- include "lungate.pod" $part | nindent 6 }}
      containers:
        - name: {{ $name }}
          image: {{ $.Values.images.lungate | quote }}
          args:
            - {{ $name }}
            - --host=0.0.0.0
            - --server={{ include "lungate.name" (list $ "gateway") }}:50051
            - --server-ca=/run/secrets/ca.crt
            - --server-token-file=/run/secrets/{{ $name }}.token
            {{- if $web }}
            - --tls-cert=/run/secrets/web.crt
            - --tls-key=/run/secrets/web.key
            {{- end }}
            {{- range $values.args }}
            - {{ quote . }}
            {{- end }}
          env: [{name: LUNGATE_{{ upper $name }}_STATE, value: /state/{{ $name }}}]
          ports: [{name: main, containerPort: {{ $port }}}]
          {{- $probe := ternary "{path: /sign-in, port: 8080, scheme: HTTPS}" "{path: /healthz, port: 9465}" $web }}
          readinessProbe: {httpGet: {{ $probe }}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {{ $probe }}, initialDelaySeconds: 20, timeoutSeconds: 5}
          resources: {{ toJson $values.resources }}
          securityContext: {{ include "lungate.locked" $ }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: secrets, mountPath: /run/secrets, readOnly: true}
      volumes:
        - {{- include "lungate.secrets" (concat (list $ "ca.crt" (print $name ".token")) (ternary (list "web.crt" "web.key") list $web) ($values.secretFiles | default list)) | nindent 10 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ $values.storage }}}}}
---
apiVersion: v1
kind: Service
metadata: {{ include "lungate.metadata" $part }}
spec:
  type: {{ $values.serviceType }}
  selector: {{ include "lungate.labels" $part }}
  ports: [{name: main, port: {{ $port }}}]
{{- end }}
{{- end }}
