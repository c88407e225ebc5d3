"""The checks behind `scripts/test-nfs`.

Each module but `cluster` is named after a program. Each of its functions `check_NAME(nfs: Cluster)` is one check, which
gets an empty shared directory, calls `nfs.expect` for each promise, and may return a figure to print.
"""
