"""Running the rules over a project: checking, the fix loop, the cache and the workers."""
