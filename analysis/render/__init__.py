"""Turns results into words, tables, pictures and documents."""
