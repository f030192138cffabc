"""Values become the model's columns: numbers, and codes of levels."""
