"""From a file or a service's reply to a tidy frame."""
