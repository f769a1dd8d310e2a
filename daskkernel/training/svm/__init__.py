"""Support vector machines: from a formulation, along a route, to a model."""
