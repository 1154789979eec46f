"""A Flower app whose clients train with fedengine."""
