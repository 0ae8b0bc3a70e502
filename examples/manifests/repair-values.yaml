# Chart values that fill in missing requests instead of refusing them.
config:
  rules:
    missing-requests: repair
  requests: {cpu: 100m, memory: 128Mi}
