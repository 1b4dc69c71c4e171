"""Built datasets: building, splitting and loading them."""
