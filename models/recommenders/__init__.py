"""One file a model: its settings and its scorer. `registry` finds them by name."""
