"""Where tasks run. A job gets an `Execution` from `choice`, and asks it for a `pool` or a `cluster`."""
