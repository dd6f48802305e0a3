# Stock TensorFlow Serving replicas, reading a model base path from the volume claim `tfrec-models`, which you provide.
#   kubectl create configmap tfrec-config --from-file=serving/config
#   kubectl apply --filename serving/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfrec
spec:
  replicas: 2
  selector:
    matchLabels: {app: tfrec}
  template:
    metadata:
      labels: {app: tfrec}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: tensorflow/serving:2.20.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/config/models.pbtxt
            - --monitoring_config_file=/config/monitoring.pbtxt
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # The ports open once a version is loaded and warm. Allow ten minutes for that.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
            failureThreshold: 120
          # Metadata needs an available version. The status URL answers 200 even if every version has failed.
          readinessProbe:
            httpGet: {path: /v1/models/tfrec/metadata, port: rest}
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            # Keeps answering while the Service stops routing to this pod.
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            # Allow for three versions: the two that are served, and the one that is loading.
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: models, mountPath: /models/tfrec, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tfrec-config}
        - name: models
          persistentVolumeClaim: {claimName: tfrec-models, readOnly: true}
---
# A gRPC connection stays with one pod. To spread one client's calls, put a gRPC-aware proxy in front.
apiVersion: v1
kind: Service
metadata:
  name: tfrec
spec:
  selector: {app: tfrec}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: grpc}
    - {name: rest, port: 8501, targetPort: rest, appProtocol: http}
