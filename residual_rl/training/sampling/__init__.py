"""The learner's rollouts, shared among workers."""
