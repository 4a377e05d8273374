"""The `jets` engine, for losses on derivatives by the inputs."""
