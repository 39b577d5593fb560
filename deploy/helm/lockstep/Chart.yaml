apiVersion: v2
name: lockstep
description: Keeps a warehouse in step with sources that only give full snapshots
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
