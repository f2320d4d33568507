"""Programs that tell which items of a region's outputs depend on which items of its inputs."""
