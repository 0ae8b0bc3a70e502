# Chart values that go with cert-manager.yaml.
tls:
  secretName: scaleguard-serving
webhooks:
  annotations:
    cert-manager.io/inject-ca-from: scaleguard/scaleguard
