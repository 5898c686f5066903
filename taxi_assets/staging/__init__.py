"""Raw rows to typed, judged rows. One reader serves every warehouse."""
