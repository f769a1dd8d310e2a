"""Getting rows in, and keeping blocks on disk."""
