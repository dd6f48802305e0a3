"""The client and the embedded server."""
