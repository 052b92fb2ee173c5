"""The old stack's half of opening and updating. It is imported only when such a policy is met."""
