"""The extension, its threads, and the types, checks and exceptions that every layer shares."""
