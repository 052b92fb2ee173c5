"""Python runs this first in each process that the tests start. It imports no library."""

import atexit
import gc

# torch, RLlib and TensorFlow make a million objects, which each full collection walks.
gc.set_threshold(50_000, 20, 20)
atexit.register(gc.freeze)
