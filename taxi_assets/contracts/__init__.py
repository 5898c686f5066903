"""Contracts: what each fleet's files hold, and where other rows come from."""
