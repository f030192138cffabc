"""Tables as plain frames; summaries and plots are views of them."""
