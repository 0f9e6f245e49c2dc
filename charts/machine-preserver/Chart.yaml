apiVersion: v2
name: machine-preserver
description: Holds failed or suspicious machines for debugging while their pool keeps working
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [gardener, cluster-api, karpenter, autoscaler]
