"""An action for each unit, and text, each on a task that needs it."""
