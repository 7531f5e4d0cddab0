# Built from deploy/Dockerfile, and pushed to your own registry.
images:
  lungate: lungate:0.2.0
  triton: lungate-triton:0.2.0

# A volume that many pods can read, filled by `lungate release`. Every pod here mounts it read-only.
repositoryClaim: lungate-models

# One Secret with the files that deploy/make-secrets makes. Each pod is given only its own.
secret: lungate

gateway:
  replicas: {min: 2, max: 10}
  scaleOn: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  resources: {requests: {cpu: "2", memory: 1Gi}, limits: {cpu: "2", memory: 4Gi}}
  args: []
  # Who else may call it, as NetworkPolicy peers. The chart's own fronts always may.
  callers: [{podSelector: {}}]
  egress: [] # NetworkPolicy rules that reach a trace collector

triton:
  replicas: {min: 2, max: 4} # an upgrade takes one away at a time, so one alone would leave a gap
  # Queue time is the better signal, where a metrics adapter offers it.
  scaleOn: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  resources: {requests: {cpu: "2", memory: 4Gi}, limits: {memory: 8Gi, nvidia.com/gpu: 1}}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  # Serve TensorRT plans, which each pod builds for its own GPU.
  tensorrt: false

pacs:
  enabled: false
  args: [] # such as --callers=PACS and --destination=PACS@pacs.hospital.example:104
  storage: 20Gi
  serviceType: ClusterIP
  resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
  callers: [{podSelector: {}}]
  egress: [] # NetworkPolicy rules that reach the destination

web:
  enabled: false
  # Such as --url=https://lungate.hospital.example, --timezone=Europe/Berlin, and --trusted-proxies with the ingress's network.
  args: []
  secretFiles: [] # further files of the Secret, such as smtp.password for --smtp-password-file=/run/secrets/smtp.password
  storage: 1Gi # a case takes about 0.3 MB
  serviceType: ClusterIP
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 3Gi}}
  callers: [{podSelector: {}}]
  egress: [] # NetworkPolicy rules that reach the SMTP server

# Who may read /metrics.
monitors: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
