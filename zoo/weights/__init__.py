"""Work on the weights of a built network."""
