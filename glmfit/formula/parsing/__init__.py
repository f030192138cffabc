"""A formula's text becomes its variables and terms. Nothing here sees a row."""
