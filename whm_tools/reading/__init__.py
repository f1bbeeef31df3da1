"""Users' own files, frames and arrays, brought to series on one clock."""
