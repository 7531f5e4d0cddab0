{{- $part := list . "triton" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "lungate.metadata" $part }}
spec:
  selector: {matchLabels: {{ include "lungate.labels" $part }}}
  # A new pod needs the GPU of an old one, so the old one goes first, while the others serve.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  # Time for the gateways to find a new pod and check its outputs, before the next old one goes.
  minReadySeconds: 60
  progressDeadlineSeconds: 1800
  template:
    metadata:
      labels: {{ include "lungate.labels" $part }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      {{- include "lungate.pod" $part | nindent 6 }}
      tolerations: {{ toJson .Values.triton.tolerations }}
      {{- if .Values.triton.tensorrt }}
      initContainers:
        - name: plans
          image: {{ .Values.images.triton | quote }}
          command: [lungate, release, plans, /tmp/plans, --repository=/models]
          resources: {{ toJson .Values.triton.resources }}
          securityContext: {{ include "lungate.locked" . }}
          volumeMounts: [{name: models, mountPath: /models, readOnly: true}, {name: scratch, mountPath: /tmp}]
      {{- end }}
      containers:
        - name: triton
          image: {{ .Values.images.triton | quote }}
          {{- if .Values.triton.tensorrt }}
          # In Triton's own container, because a second one would need a second GPU.
          command: [sh, -c, 'lungate release plans /tmp/plans --repository=/models --follow & exec tritonserver "$@"', sh]
          {{- end }}
          args:
            - --model-repository={{ ternary "/tmp/plans/models" "/models" .Values.triton.tensorrt }}
            - --model-control-mode=explicit
            - --load-model=*
            - --exit-on-error=false
            - --strict-readiness=false
            - --disable-auto-complete-config
            - --allow-http=false
            - --grpc-use-ssl=true
            - --grpc-server-cert=/run/secrets/triton.crt
            - --grpc-server-key=/run/secrets/triton.key
            - --grpc-root-cert=/run/secrets/ca.crt
            - --grpc-restricted-protocol=model-repository:lungate-load=$(LOAD_KEY)
          env: [{name: LOAD_KEY, valueFrom: {secretKeyRef: {name: {{ .Values.secret }}, key: load.key}}}]
          ports: [{name: grpc, containerPort: 8001}, {name: metrics, containerPort: 8002}]
          # Triton listens only once it has loaded and warmed up the models that it can, so this waits for them.
          startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 2, failureThreshold: 450}
          readinessProbe: {tcpSocket: {port: grpc}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /metrics, port: metrics}, timeoutSeconds: 5}
          resources: {{ toJson .Values.triton.resources }}
          securityContext: {{ include "lungate.locked" . }}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: secrets, mountPath: /run/secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: {{ .Values.repositoryClaim }}, readOnly: true}}
        - {name: scratch, emptyDir: {}}
        - {{- include "lungate.secrets" (list . "triton.crt" "triton.key" "ca.crt") | nindent 10 }}
