"""What every network is run by: its options, its pass, masks, gates and actions. No Ray."""
