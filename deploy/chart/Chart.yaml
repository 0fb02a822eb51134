apiVersion: v2
name: gangway
description: A Linux computer for each user's AI agent
version: 0.1.0
appVersion: 0.1.0
# Where a running pod's limits can be both raised and lowered.
kubeVersion: ">=1.34.0-0"
