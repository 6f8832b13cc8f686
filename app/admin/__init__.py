"""What the operator can do and see, for `league admin` and the operator's page alike."""
