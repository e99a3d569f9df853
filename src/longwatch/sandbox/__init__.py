"""What a child process may touch, and the keeper that ends it with all its descendants."""
