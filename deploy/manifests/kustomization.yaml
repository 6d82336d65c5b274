apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, mountguard.yaml]
images:
  # Set newName to where you pushed it.
  - name: registry.example.com/mountguard-webhook
    newName: registry.example.com/mountguard-webhook
