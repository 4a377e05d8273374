"""What turns a network's inputs into features before its first layer."""
