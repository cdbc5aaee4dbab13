"""Makes recordings of other tools' files, and joins servers' own captures to a job's."""
