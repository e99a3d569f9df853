"""Goals that make a number better: reading it, telling a gain from noise, and keeping each try."""
