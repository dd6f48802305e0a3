# Two workers that train the prepared run /runs/shop. The image must have tfrec installed.
# When one worker fails the other does too; both restart and resume.
apiVersion: batch/v1
kind: Job
metadata: {name: tfrec-train}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 12
  template:
    metadata:
      labels: {app: tfrec-train}
    spec:
      subdomain: tfrec-train
      restartPolicy: OnFailure
      containers:
        - name: worker
          image: your-registry/tfrec
          command: [tfrec, train, /runs/shop]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["tfrec-train-0.tfrec-train:2222", "tfrec-train-1.tfrec-train:2222"]},
                 "task": {"type": "worker", "index": $(INDEX)}}
          volumeMounts:
            - {name: runs, mountPath: /runs}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: tfrec-runs}
---
apiVersion: v1
kind: Service
metadata: {name: tfrec-train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tfrec-train}
---
# The workers run any graph that they are sent, so only they may reach one another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tfrec-train}
spec:
  podSelector:
    matchLabels: {app: tfrec-train}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: tfrec-train}
