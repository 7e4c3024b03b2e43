"""Edits: how rules state them, and how LibCST carries them out."""
