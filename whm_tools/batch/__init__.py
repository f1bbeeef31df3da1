"""Parameters, papermill and what a run leaves behind. Nothing here is numerical."""
