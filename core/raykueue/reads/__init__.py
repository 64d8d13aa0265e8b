"""What each answer needs to have read, and which fields of it are kept."""
