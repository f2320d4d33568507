"""What defines the names of `nnvm` itself that belong to no other package."""
