"""Small projects with one bug each, and what a cheating or an honest agent does to them."""
