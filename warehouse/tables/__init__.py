"""Table and view declarations, one module per subject. `schema.relations` collects them."""
