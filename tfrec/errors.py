"""The one error that means "fix your input"."""


class UserError(ValueError):
    """A mistake in the user's config, data or request. The command line prints it without a traceback and exits 2."""
