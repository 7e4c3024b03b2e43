"""What the rules of age share: their base class, guards, and the helpers that they write."""
