"""The posterior over graphs, in which a graph's probability is in proportion to exp(score)."""
