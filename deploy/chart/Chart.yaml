apiVersion: v2
name: mountguard
description: Keeps pods from getting stuck on volumes that will not attach or mount
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [storage, csi, admission]
