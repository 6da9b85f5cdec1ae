"""What a table says before any graph: entropies, and how rare each row is."""
