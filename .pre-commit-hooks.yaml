- id: scaleguard
  name: scaleguard
  description: Find HorizontalPodAutoscalers that can never scale
  language: rust
  entry: scaleguard check
  files: \.(ya?ml|json)$
  # An HPA and its target are often in different files, of which a commit changes only one.
  pass_filenames: false
