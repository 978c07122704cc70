"""What plans and reflections ask of a model, and how its answers are checked."""
