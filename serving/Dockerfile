# Stock TensorFlow Serving with one export baked in, served under the name `tfrec`. From the repository's root:
#   docker build --build-context model=RUN/serving/NAME --tag my-recommender serving
FROM tensorflow/serving:2.20.0

COPY config /config
COPY --from=model / /models/tfrec

USER 65534
# The image's own entry point is a shell script, which would stand between the server and SIGTERM.
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", "--model_config_file=/config/models.pbtxt", "--monitoring_config_file=/config/monitoring.pbtxt"]
