"""The parts behind the hooks: logins, uploads and bookkeeping. Nothing here is public."""
