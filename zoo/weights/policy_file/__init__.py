"""A policy as one safetensors file. docs/policy-file.md has its format."""
