"""The first five models in TensorFlow, which RLlib has only on its old stack."""
