"""Exact nearest neighbours: the plain kNN, and the kNN in risk space.

Every search ranks by one formula: float64 squared differences, added in column order, with ties
going to the lower row number. So neither the path nor the sharding can change an answer.
"""
