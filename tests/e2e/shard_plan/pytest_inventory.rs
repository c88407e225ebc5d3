//! pytest_inventory
