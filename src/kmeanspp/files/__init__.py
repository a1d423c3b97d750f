"""Files as people save them, read into tables and written back."""
