"""What the zoo reads from gymnasium spaces. No tensors and no Ray."""
