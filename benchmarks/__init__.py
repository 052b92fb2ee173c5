"""Speed and memory, as ratios to a peer that runs in turn with the zoo. Run `make bench`."""
