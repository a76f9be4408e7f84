"""Downloads, through a per-user cache."""
