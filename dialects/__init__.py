"""The three levels of IR (graph, te and loop) and what they share."""
