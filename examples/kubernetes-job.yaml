# STREAM on the eight GPUs of one node. Name your registry and your claim, then:
#   kubectl apply -f kubernetes-job.yaml && kubectl logs -f job/gpubw
# For NVIDIA GPUs, take the CUDA image and ask for nvidia.com/gpu.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpubw
spec:
  # A failure is the finding: a retry on another node would hide it.
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: gpubw
          image: registry.example.org/gpubw:rocm7
          args: ["-d", "all", "-n", "50", "-w", "-o", "results"]
          resources:
            limits:
              amd.com/gpu: 8
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: results
              mountPath: /data
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: gpubw-results
        - name: scratch
          emptyDir: {}
