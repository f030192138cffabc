"""What every layer uses, and knows no statistics."""
