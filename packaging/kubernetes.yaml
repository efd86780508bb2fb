# An agent whose view a sidecar mounts. Not yet run on a cluster. See docs/containers.md.
#
# DOSS_IMAGE needs doss and git. The vault's volume must be writable, for the record of reads.
# Leave shareProcessNamespace off, or the agent may reach the vault through /proc.
# Kubernetes restarts a sidecar however it ended, so limit the time with the pod's
# activeDeadlineSeconds, not --ttl.
apiVersion: v1
kind: Pod
metadata:
  name: agent-for-pedro
spec:
  initContainers:
    - name: doss
      image: DOSS_IMAGE
      restartPolicy: Always
      command: [doss, mount, --foreground, --allow-other, --for, "kordi:pedro", /doss/view]
      env: [{name: DOSS_HOME, value: /vault}]
      securityContext: {privileged: true}
      startupProbe:
        exec: {command: [test, -e, /doss/view/manifest.json]}
        periodSeconds: 1
        failureThreshold: 60
      volumeMounts:
        - {name: vault, mountPath: /vault}
        - {name: doss, mountPath: /doss, mountPropagation: Bidirectional}
  containers:
    - name: agent
      image: AGENT_IMAGE
      env: [{name: DOSS_VIEW, value: /doss/view}]
      securityContext: {runAsUser: 1000, allowPrivilegeEscalation: false}
      volumeMounts:
        - {name: doss, mountPath: /doss, readOnly: true, mountPropagation: HostToContainer}
  volumes:
    - {name: vault, persistentVolumeClaim: {claimName: vault}}
    - {name: doss, emptyDir: {}}
