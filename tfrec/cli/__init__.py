"""The tfrec command."""
