"""Large clusters that were never recorded, made by varying a real Lustre recording."""
