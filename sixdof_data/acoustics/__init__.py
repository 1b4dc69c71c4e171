"""Sound around a head, and checking labels against it."""
