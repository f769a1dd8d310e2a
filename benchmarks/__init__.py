"""Timings beside the peers. Each contender runs in a process of its own."""
