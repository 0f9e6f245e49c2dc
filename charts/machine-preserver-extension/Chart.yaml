apiVersion: v2
name: machine-preserver-extension
description: The Gardener extension that lets a shoot owner hold failed machines for debugging
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [gardener, extension]
