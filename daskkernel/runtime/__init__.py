"""Where work runs and how much memory it may use."""
