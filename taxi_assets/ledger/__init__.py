"""The record of every file, batch, step, error and quality finding."""
