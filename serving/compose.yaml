# Stock TensorFlow Serving on a run's export, under the name `tfrec`. It picks up new versions as they are published.
#   MODEL_BASE_PATH=$PWD/RUN/serving/NAME docker compose --file serving/compose.yaml up
services:
  tfrec:
    image: tensorflow/serving:2.20.0
    entrypoint: [tensorflow_model_server]
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/config/models.pbtxt
      - --monitoring_config_file=/config/monitoring.pbtxt
      # To batch concurrent requests, add:
      # - --enable_batching=true
      # - --batching_parameters_file=/config/batching.pbtxt
    ports:
      # The server has no authentication, so it is published on loopback only.
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
    volumes:
      - ./config:/config:ro
      - ${MODEL_BASE_PATH:?set it to the absolute path of RUN/serving/NAME}:/models/tfrec:ro
    restart: unless-stopped
