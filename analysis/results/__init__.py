"""What `report`, `diff`, `sweep`, `estimate` and `trend` find, as data."""
