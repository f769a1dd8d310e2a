"""Compressed kernel matrices whose shifted systems are solved directly."""
