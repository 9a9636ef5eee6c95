"""What stands between a policy and no failures. `search.find_ceilings` is the way in."""
