"""The scikit-learn estimators, and the parts that they are assembled from."""
