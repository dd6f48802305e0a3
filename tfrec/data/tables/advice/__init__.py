"""What `tfrec init` guesses about files, and what `tfrec check` finds in checked tables."""
