"""A test double of LSF that really queues and runs jobs. See ../README.md."""
