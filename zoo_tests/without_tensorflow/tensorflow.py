"""First on the path of the processes that the tests start, which are so without the extra [tf]."""

raise ModuleNotFoundError("No module named 'tensorflow'")
