"""The models, with a file or a folder for each."""
