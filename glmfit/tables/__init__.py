"""The caller's table as typed columns, whichever library it comes from."""
