# The chart's values in the lab.
image: {registry: localhost, tag: lab, pullPolicy: Never}
sidecar:
  drivers:
    lab:
      enabled: true
      namespace: lab-driver
      nodeServiceAccounts: [node]
      controllerServiceAccounts: [controller]
  # The state of the machine that runs the lab must raise no finding.
  extraArgs: [--poll-interval=500ms, --hung-after=5s, --node-limit=100, --min-free-inotify=0]
