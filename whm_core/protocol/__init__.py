"""Windows, splits and tasks, and what a retriever is."""
