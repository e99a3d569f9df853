"""What the owner's assistant may see and hand out."""
