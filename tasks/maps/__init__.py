"""Where two gridded versions differ, from their own files."""
