"""One hook for each service."""
