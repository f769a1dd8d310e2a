"""Shifted linear systems, ``(K + alpha I) X = Y``, and the discriminant that rests on one."""
