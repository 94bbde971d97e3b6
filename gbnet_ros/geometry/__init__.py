"""From points to levelled ground, clusters, samples and boxes."""
