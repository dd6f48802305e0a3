"""A request's failure, as a gRPC status. The server sends it over either protocol, and the client raises it."""

from grpc import StatusCode


class ServingError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def invalid(message: str) -> ServingError:
    return ServingError(StatusCode.INVALID_ARGUMENT, message)


def unsupported(what: str) -> ServingError:
    return ServingError(
        StatusCode.UNIMPLEMENTED, f"The embedded server does not support {what}. Use TensorFlow Serving."
    )
