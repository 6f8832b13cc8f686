"""What prices do to an account while its agent is away, and the index that finds the accounts that they reach."""
