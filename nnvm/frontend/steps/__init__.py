"""The calls that a plan leaves to Python, and the stand-ins for the objects that they work on."""
