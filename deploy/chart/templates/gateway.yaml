{{- $part := list . "gateway" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "lungate.metadata" $part }}
spec:
  selector: {matchLabels: {{ include "lungate.labels" $part }}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {{ include "lungate.labels" $part }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      {{- include "lungate.pod" $part | nindent 6 }}
      terminationGracePeriodSeconds: 45
      containers:
        - name: gateway
          image: {{ .Values.images.lungate | quote }}
          args:
            - serve
            - --host=0.0.0.0
            - --repository=/models
            - --tls-cert=/run/secrets/gateway.crt
            - --tls-key=/run/secrets/gateway.key
            - --tokens=/run/secrets/tokens
            - --triton={{ include "lungate.name" (list . "triton") }}:8001
            - --triton-ca=/run/secrets/ca.crt
            - --triton-load-key=/run/secrets/load.key
            - --linger-seconds=10
            {{- range .Values.gateway.args }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: grpc, containerPort: 50051}, {name: metrics, containerPort: 9464}]
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 3, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, initialDelaySeconds: 20, timeoutSeconds: 5}
          resources: {{ toJson .Values.gateway.resources }}
          securityContext: {{ include "lungate.locked" . }}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: secrets, mountPath: /run/secrets, readOnly: true}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: {{ .Values.repositoryClaim }}, readOnly: true}}
        - {{- include "lungate.secrets" (list . "gateway.crt" "gateway.key" "tokens" "ca.crt" "load.key") | nindent 10 }}
