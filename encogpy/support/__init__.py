"""Arrays, checks of arguments and the host: what every layer uses."""
