"""Qt parts that know nothing of a project."""
