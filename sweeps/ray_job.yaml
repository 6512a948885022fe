# One sweep as a job for KubeRay 1.6 or later, on up to four GPU workers that start as the sweep needs them.
# It needs the image of sweeps/Dockerfile, and a volume claim for the results. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nodecwr-paper-cost
spec:
  entrypoint: nodecwr sweep paper_cost --address auto --gpus-per-trial 0.25 --out /results
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt finds the stored fits, and carries on
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # Ray does not start without a token, and this has KubeRay make one
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 100}  # the group of the image's user, who must write to the volume
          containers:
            - name: head
              image: &image nodecwr:0.3.0
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: nodecwr-results}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
