"""How published lists did on the orders that came afterwards."""
