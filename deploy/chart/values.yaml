# See docs/kubernetes.md.

# The bridge's image, which also brings the runner to each sandbox. Required.
image: ""
# Names of Secrets, which must be in both namespaces.
imagePullSecrets: []

# A Secret in the release's namespace, whose keys become the bridges' variables. Required. It must have
# GANGWAY_DATABASE, GANGWAY_SECRET_KEY and GANGWAY_API_KEY, and is the place for providers' keys and bots' tokens.
secret: ""

# Variables that are no secret.
env: {}

# The text of gangway.toml. The chart adds what follows from the other values.
config: ""

# Files beside it by their paths, such as TOOLS.md, mcp.json or skills/NAME/SKILL.md.
files: {}

replicas: 2
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 2Gi
nodeSelector: {}
tolerations: []
podAnnotations: {}

service:
  type: ClusterIP
  port: 7420

networkPolicy:
  enabled: true
  # Who may reach the API, as in the `from` of a NetworkPolicy. If it is empty, anyone may.
  apiFrom: []

sandboxes:
  # What `gangway build-image` made, in a registry. Required.
  image: ""
  # Confirms that the nodes' kubelets have `podPidsLimit`, without which one sandbox can starve its node. Required.
  nodesLimitPids: false
  # By default, the release's namespace with `-sandboxes` added.
  namespace: ""
  createNamespace: true
  # Has the API server refuse any pod of the bridge's that could reach into its node.
  admissionPolicy: true
