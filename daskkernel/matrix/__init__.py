"""The true kernel matrix: recomputed, held in memory, or stored."""
