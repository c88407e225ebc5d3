"""What scripts/dist runs."""
