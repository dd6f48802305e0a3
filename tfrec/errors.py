"""The one error that means "fix your input"."""


class UserError(ValueError):
    """A mistake in the user's config, data or request. The command line prints it without a traceback and exits 2."""


class HeldBack(Exception):
    """A new model did worse than the version in service, and was not published."""
