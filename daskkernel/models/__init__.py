"""Fitted functions: small, self-contained, and evaluated block by block."""
