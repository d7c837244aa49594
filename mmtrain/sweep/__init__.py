"""`mmtrain sweep`: plan the runs, check them, run them, and compare the settings."""
