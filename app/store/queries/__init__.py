"""The queries, one module for each subject."""
