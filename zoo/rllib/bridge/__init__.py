"""Runs any torch ModelV2 on the default stack. It is imported only once one is met."""
