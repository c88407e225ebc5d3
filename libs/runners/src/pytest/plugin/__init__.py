"""shardyard's pytest plug-in: it lists tests, and runs exactly the planned ones in the plan's order.

shard-plan's runner `pytest` loads this file by itself, as the conftest.py of a directory that also holds the job.

A project may carry a copy instead, and load it with `-p`. Then `--shardyard-collect FILE` writes the inventory, and
under `shard-plan run` the copy runs the tests in $SHARDYARD_TESTS and reports to $SHARDYARD_RESULTS.

Under xdist the controller schedules nothing: shard-plan gives each free worker its next unit.

It runs on Python 3.6, whose syntax and annotations it keeps to. It has no assertions: PYTEST_DONT_REWRITE.
"""
