"""From a table to a graph, and from a graph to a fitted network."""
