"""Long trials of what is promised about crashes and overload."""
