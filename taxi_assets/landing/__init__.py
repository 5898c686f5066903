"""Files as they arrive: inspection, their rows as text, the landing zone and Bronze."""
