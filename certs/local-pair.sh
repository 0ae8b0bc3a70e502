#!/bin/sh
# Writes ca.crt, ca.key, tls.crt and tls.key into DIR. The pair lasts a year, and serves the Service and localhost.
# Run it again to renew the pair under the same CA.
#
#     certs/local-pair.sh DIR [SERVICE.NAMESPACE.svc]
set -eu
dir=${1:?usage: certs/local-pair.sh DIR [SERVICE.NAMESPACE.svc]}
service=${2:-scaleguard.scaleguard.svc}

umask 077
mkdir -p "$dir"
cd "$dir"

issue() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@"
}

[ -f ca.key ] || issue -days 3650 -subj /CN=scaleguard-ca -keyout ca.key -out ca.crt
issue -days 365 -subj /CN=scaleguard -CA ca.crt -CAkey ca.key -keyout tls.key -out tls.crt \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth \
    -addext "subjectAltName=DNS:$service,DNS:localhost,IP:127.0.0.1"
