"""The report: a folder of runs, read back and set out as one page and its Markdown twin."""
