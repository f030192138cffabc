"""The elastic net: one fit, a path of them, and the choice among them."""
