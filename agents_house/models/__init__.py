"""Language models as agents: prompts, providers, replies and their cost."""
