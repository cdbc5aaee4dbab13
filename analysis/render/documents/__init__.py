"""The declared types of each command's JSON, and the tables that are cut from it."""
