# Has cert-manager issue scaleguard's certificate, for a release and a namespace that are both called scaleguard.
# Install the chart with --values certs/cert-manager-values.yaml.
#
# The CA is separate and long-lived, so that renewing the serving certificate leaves caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: scaleguard
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: scaleguard
  name: scaleguard-ca
spec:
  isCA: true
  commonName: scaleguard-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  secretName: scaleguard-ca
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: scaleguard
  name: scaleguard-ca
spec:
  ca: {secretName: scaleguard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: scaleguard
  name: scaleguard
spec:
  dnsNames: [scaleguard.scaleguard.svc]
  privateKey: {algorithm: ECDSA}
  secretName: scaleguard-serving
  issuerRef: {name: scaleguard-ca}
