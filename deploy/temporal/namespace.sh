#!/bin/sh
# Makes $TEMPORAL_NAMESPACE unless it exists. The server opens its port a while before it can answer.
set -eu

for _ in $(seq 60); do
  temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 168h || sleep 2
done
echo "Could not make the namespace $TEMPORAL_NAMESPACE at $TEMPORAL_ADDRESS." >&2
exit 1
