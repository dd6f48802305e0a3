#!/usr/bin/env bash
# Asks for one user's top ten over REST. Usage: curl.sh [HOST:PORT] [MODEL]
set -euo pipefail

curl --silent --show-error --fail-with-body --max-time 10 \
  --data '{"instances": [{"user_id": "u1", "query": "red shoes"}]}' \
  "http://${1:-127.0.0.1:8501}/v1/models/${2:-tfrec}:predict"
echo
