# One sweep as a KubeRay job. It needs an image with nodecwr installed, and a volume claim for the results.
# See docs/clusters.md.
#   kubectl apply -f sweeps/ray_job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nodecwr-paper-cost
spec:
  entrypoint: nodecwr sweep paper_cost --address auto --gpus-per-trial 0.25 --out /results
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # a new attempt finds the stored fits, and carries on
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: &image nodecwr:0.1.0
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: nodecwr-results}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
